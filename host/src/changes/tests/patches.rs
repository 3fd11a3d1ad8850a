use super::support::{Lab, as_git_sees, picture};

#[test]
fn a_text_patch_is_the_one_git_writes() {
    let lab = Lab::plain(&[("gone", "1\n2"), ("mode", "m\n")]);
    lab.sh("seq 40 > a; chmod 644 gone mode; git init -q; commit");
    let script = r"seq 40 | sed '1d; s/^8$/x/; s/^16$/y/' > a; printf end >> a
                   rm gone; echo new > new; : > empty; chmod 755 mode";
    lab.run("r", script);
    let theirs = lab.sh("git add -A; git diff --cached");
    assert_eq!(lab.patch("r").replace("+1,1 @@", "+1 @@"), theirs);
}

#[test]
fn git_applies_every_kind_of_patch_both_ways() {
    for (before, run) in [
        (r"printf 'a\r\nb\r\n' > f", r"printf 'a\r\nc\r\n' > f"),
        (r"printf 'a\r\nb\n' > f", r"printf 'a\nb\rc' > f"),
        ("printf a > f", "echo a > f"),
        ("echo a > f", ": > f"),
        (": > f", "rm f"),
        (r"printf '\0' > f", r"(printf '\0'; seq 3000) > f"),
        (r"printf 'caf\351\n' > f", r"printf 'th\351\n' >> f; printf '\0' > g"),
        (r"printf '\0a' > f", "rm f"),
        (r"printf '\0a' > f", "mv f g; chmod +x g"),
        ("echo '-- a' > f", "echo '++ b' > f"),
        ("ln -s a f", "ln -sfn /b/c f"),
        ("ln -s a f", "mv f g"),
        ("ln -s a f", "rm f; echo a > f"),
        ("echo a > f", "rm f; mkdir f; echo b > f/g"),
        ("mkdir f; echo a > f/g", "mv f/g g; rmdir f; mv g f"),
        ("mkdir f; echo a > f/g", "rm -r f; ln -s elsewhere f"),
        ("seq 9 > 'a b'", "mv 'a b' 'c d '; echo 10 >> 'c d '"),
        ("touch 'x y'", r#"chmod +x 'x y'; echo 1 | tee 'q"\' größe "$(printf 't\tn\nl')" ./-"#),
    ] {
        for lab in [Lab::plain(&[]), Lab::repository(&[])] {
            lab.sh(before);
            let start = picture(&lab.root);
            assert_ne!(lab.round_trip("r", run).files, [], "{run}");
            // Git cannot reverse a change of type, even in a patch of its own.
            if !run.contains("rm f; echo") && !run.contains("elsewhere") {
                lab.apply("r", "--reverse");
                assert_eq!(as_git_sees(picture(&lab.root)), as_git_sees(start), "{run}");
            }
        }
    }
}

#[test]
fn a_patch_applies_to_a_crlf_checkout() {
    let lab = Lab::repository(&[("a", "1\n2\n")]);
    lab.sh("git config core.autocrlf true; rm a; git checkout -q a");
    let changes = lab.round_trip("r", r"printf '3\r\n' >> a");
    assert_eq!(changes.files[0].to_string(), "M a (modified) +1");
}

#[test]
fn a_patch_outlives_later_edits_and_the_repository() {
    let lab = Lab::repository(&[("a", "1\n")]);
    lab.run("r", "echo 2 >> a");
    let patch = lab.patch("r");
    assert!(patch.ends_with(" 1\n+2\n"));
    lab.sh("rm -rf .git a");
    assert_eq!(lab.patch("r"), patch);
}

#[test]
fn a_mode_that_git_cannot_express_is_listed_but_not_in_the_patch() {
    let lab = Lab::plain(&[("a", "1\n")]);
    lab.sh("chmod 644 a");
    let changes = lab.round_trip("r", "chmod 600 a");
    assert_eq!(changes.files[0].to_string(), "M a (modified, mode 644 -> 600)");
    assert_eq!(lab.patch("r"), "");
}
