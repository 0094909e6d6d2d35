//! `--env`, `pass_env`, and the variables that pass by default.

use habitat_tests::{Owner, assert_has, assert_lacks};

#[test]
fn harmless_variables_pass_and_no_credential_does() {
    let owner = Owner::new();
    let variables = "CI=1 RUST_LOG=debug PIP_INDEX_URL=https://me:hunter2@a.test/simple NPM_CONFIG__AUTH=hunter2 \
                     CARGO_REGISTRY_TOKEN=hunter2 MAVEN_OPTS=-Dpassword=hunter2 OTHER=hunter2";
    let shown = owner.shell(&format!("{variables} anima run env")).ok();
    ["CI=1", "RUST_LOG=debug", "PIP_INDEX_URL=https://a.test/simple"]
        .iter()
        .for_each(|line| assert_has(&shown, line));
    assert_lacks(shown, "hunter2");
}

#[test]
fn the_flag_passes_one_variable_or_sets_it() {
    let mut owner = Owner::new();
    owner.write(owner.habitat.join("profiles.yaml"), "profiles: {default: {env: {B: profile}}}");
    let script = "A='a b' anima run --env A --env B=x=y --env UNSET -- sh -c 'echo $A $B ${UNSET-unset}'";
    assert_eq!(owner.shell(script).ok(), "a b x=y unset");
    for (name, value) in [("API_TOKEN", "hunter2"), ("DATABASE_URL", "postgres://me:hunter2@db/app")] {
        let errors = owner.shell(&format!("{name}={value} anima run --env {name} env")).fails(125);
        assert_has(&errors, &format!("--secret {name}"));
        assert_lacks(errors, "hunter2");
    }
    assert_has(owner.anima(&["run", "--env", "LD_PRELOAD=x", "true"]).fails(125), "steers the loader");
    owner.set_env("FREEANIMA_TOKEN", owner.token(&[]));
    assert_has(
        owner.anima(&["run", "--env", "A=1", "true"]).fails(125),
        "a token cannot widen its jail with --env",
    );
}

#[test]
fn a_profile_passes_its_own_variables_alone() {
    let mut owner = Owner::new();
    owner.set_env("REGION", "north");
    owner.set_env("DB", "postgres://me:hunter2@db/app");
    let profiles = owner.habitat.join("profiles.yaml");
    owner.write(&profiles, "profiles: {cloud: {pass_env: [REGION, DB]}}");
    let script = "echo $REGION $DB";
    assert_eq!(
        owner.anima(&["run", "--profile", "cloud", "sh", "-c", script]).ok(),
        "north postgres://db/app"
    );
    assert_eq!(owner.jailed(script).ok(), "");
    assert_eq!(owner.http(&["--profile", "cloud"]).shell("echo $REGION")["text"], "north\n");
    owner.write(&profiles, "profiles: {cloud: {pass_env: [GITHUB_TOKEN]}}");
    assert_has(owner.jailed("true").fails(125), "GITHUB_TOKEN names a credential");
}
