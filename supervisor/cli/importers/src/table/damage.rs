//! Signs that a password in a CSV file is not the one that was set.

const FORMULA_ERRORS: [&str; 9] =
    ["#NAME?", "#VALUE!", "#REF!", "#DIV/0!", "#N/A", "#NUM!", "#NULL!", "#SPILL!", "#ERROR!"];

/// What a spreadsheet has visibly made of a cell.
pub fn by_spreadsheet(cell: &str) -> Option<&'static str> {
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let is_rounded = cell.split_once("E+").is_some_and(|(mantissa, exponent)| {
        let (whole, fraction) = mantissa.split_once(['.', ',']).unwrap_or((mantissa, "0"));
        whole.len() == 1 && exponent.len() > 1 && [whole, fraction, exponent].into_iter().all(is_digits)
    });
    let is_error = FORMULA_ERRORS.contains(&cell) || cell.strip_prefix("Err:").is_some_and(is_digits);
    is_rounded.then_some("a rounded number").or(is_error.then_some("a formula's error"))
}

/// Why a password that is kept as written should be checked.
pub fn warning(password: &str) -> Option<&'static str> {
    Some(if password.contains("\r\n") {
        "its password is kept with a CRLF line end, which Windows may have made of an LF"
    } else if password.contains("{REF:") {
        "its password is a KeePass reference to another entry, and is kept as written"
    } else if password.starts_with("=\"") && password.ends_with('"') || password.starts_with("'=") {
        "its password is kept as written, though it starts as a spreadsheet marks text"
    } else if ["&amp;", "&lt;", "&gt;"].iter().any(|entity| password.contains(entity)) {
        "its password is kept as written, though it looks like HTML, as when an export is copied from a page"
    } else if looks_encoded_twice(password) {
        "its password is kept as written, though it looks like UTF-8 that was opened in a Windows code page"
    } else {
        return None;
    })
}

/// Excel opens UTF-8 without a byte order mark as a code page, and so saves `ä` as `Ã¤`.
fn looks_encoded_twice(password: &str) -> bool {
    let (bytes, _, has_other_letters) = encoding_rs::WINDOWS_1252.encode(password);
    !password.is_ascii() && !has_other_letters && str::from_utf8(&bytes).is_ok()
}
