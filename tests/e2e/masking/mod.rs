//! Masking hides secrets, damages nothing else, and is never silent.

mod files;
mod notices;
mod settings;

use habitat_tests::Owner;

const TOKEN: &str = "k7Qw9ZpX2mVb8LcR4tYn";

/// With the item `token`, which a call has had, so that later calls mask it.
fn owner_with_a_used_token() -> Owner {
    let owner = Owner::new();
    owner.add_secret("token", TOKEN);
    owner.anima(&["run", "--secret", "token", "--", "true"]).ok();
    owner
}
