# Runs $line so that the exit code is its own. Left alone, PowerShell turns a program's code into 1,
# passes a script whose last program failed, and only prints a quoted path.
# It calls no .NET method, since a read-only run has only the constrained language.
if ($line -match '^\s*(["''])(.+?)\1') {
    $quoted = $Matches[2]
    if ($quoted -match '[\\/]' -or (Test-Path -LiteralPath $quoted -PathType Leaf -ErrorAction Ignore)) {
        $line = '& ' + $line
    }
}
$global:LASTEXITCODE = 0
$global:DshSucceeded = $true
try {
    Invoke-Expression ($line + "`n`n" + '$global:DshSucceeded = $?')
    if ($LASTEXITCODE) { exit $LASTEXITCODE }
    # Version 5.1 takes what a program prints under 2>&1 for an error.
    if (-not $global:DshSucceeded -and $Error[0].FullyQualifiedErrorId -notlike 'NativeCommandError*') { exit 1 }
} catch {
    Write-Error $_ -ErrorAction Continue
    exit 1
} finally {
    Write-Host -NoNewline '[dsh-mcp: it ran]'
}
