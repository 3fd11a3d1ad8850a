# Runs $line so that the exit code is its own. Left alone, PowerShell turns a program's code into 1,
# passes a script whose last program failed, and only prints a quoted path.
$first = [System.Management.Automation.PSParser]::Tokenize($line, [ref]$null) | Select-Object -First 1
if ($first.Type -eq 'String' -and ($first.Content -match '[\\/]' -or (Test-Path -LiteralPath $first.Content -PathType Leaf))) {
    $line = '& ' + $line
}
$global:LASTEXITCODE = 0
$global:DshSucceeded = $true
try {
    & ([scriptblock]::Create($line + "`n`n" + '$global:DshSucceeded = $?'))
    if ($LASTEXITCODE) { exit $LASTEXITCODE }
    if (-not $global:DshSucceeded) { exit 1 }
} catch {
    [Console]::Error.WriteLine($_)
    exit 1
} finally {
    [Console]::Error.Write('[dsh-mcp: it ran]')
}
