//! Which environment variables a secret or a profile may set.

const LONGEST_NAME: usize = 256;
const RESERVED_PREFIXES: &[&str] = &["LD_", "BASH_FUNC_", "FREEANIMA_"];
const RESERVED: &[&str] = &[
    // The jail sets these.
    "HOME",
    "PATH",
    "PWD",
    "TMPDIR",
    // The C library loads code or data from these.
    "GCONV_PATH",
    "GLIBC_TUNABLES",
    "HOSTALIASES",
    "LOCPATH",
    "NLSPATH",
    // These change what a shell runs.
    "BASHOPTS",
    "BASH_ENV",
    "IFS",
    "PROMPT_COMMAND",
    "PS4",
    "SHELL",
    "SHELLOPTS",
];

/// Refuses a variable name that is malformed, or that would affect the loader or the jail.
pub fn check_env_name(name: &str) -> Result<(), String> {
    let is_well_formed = name.len() <= LONGEST_NAME
        && name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if !is_well_formed {
        // The name is not quoted, because `NAME=value` is a likely mistake.
        return Err(format!(
            "expected a variable's name: up to {LONGEST_NAME} letters, digits and _, not starting with a digit"
        ));
    }
    if RESERVED.contains(&name) || RESERVED_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) {
        return Err(format!("{name} steers the loader, the shell or the jail; choose another variable"));
    }
    Ok(())
}

/// Whether a variable, a header or an option of this name most likely holds a secret.
pub fn suggests_a_secret(name: &str) -> bool {
    let name = name.to_lowercase();
    ["auth", "cookie", "credential", "key", "pass", "secret", "token"].iter().any(|word| name.contains(word))
}

/// Whether this can be the word before the credential in an `Authorization` header, such as `Bearer` or `Api-Key`.
pub fn is_auth_scheme(word: &str) -> bool {
    (1..=16).contains(&word.len()) && word.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'-')
}

/// For a line of a `.env` file: the name, and what follows the `=`.
pub fn assignment(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.split_once('=')?;
    let name = name.trim();
    let name =
        name.strip_prefix("export").filter(|rest| rest.starts_with([' ', '\t'])).unwrap_or(name).trim();
    let is_name =
        !name.is_empty() && name.chars().all(|letter| letter.is_alphanumeric() || "_.-".contains(letter));
    is_name.then_some((name, value))
}
