//! The start of a push over git's smart HTTP: the refs that it updates.

const FLUSH: &[u8] = b"0000";
const PACK: &[u8] = b"PACK";
pub const UNREADABLE: &str = "it does not start with a list of refs, in up to 4 MiB";

/// The ids are in lower-case hex.
pub struct Update {
    pub name: String,
    /// `None` if the push creates the ref.
    pub old: Option<String>,
    /// `None` if it deletes it.
    pub new: Option<String>,
}

/// Returns the updates, and as much of the pack as `start` has.
pub fn read(mut start: &[u8]) -> Result<(Vec<Update>, &[u8]), &'static str> {
    let mut updates = Vec::new();
    while let Some(line) = next_line(&mut start).ok_or(UNREADABLE)? {
        // The first line has the capabilities after a NUL.
        let line =
            line.strip_suffix(b"\n").unwrap_or(line).split(|byte| *byte == 0).next().unwrap_or_default();
        match Vec::from_iter(str::from_utf8(line).map_err(|_| UNREADABLE)?.splitn(3, ' '))[..] {
            ["shallow", _] => {}
            ["push-cert"] => return Err("it is a signed push"),
            [old, new, name] => match (id(old)?, id(new)?) {
                // Git deletes the ref whatever it holds. Its own client never sends this.
                (None, None) => return Err("it deletes a ref without naming its commit"),
                (old, new) => updates.push(Update { name: name.to_owned(), old, new }),
            },
            _ => return Err(UNREADABLE),
        }
    }
    // Push options come before the pack.
    while !start.starts_with(PACK) && next_line(&mut start).is_some() {}
    Ok((updates, start))
}

/// Takes one pkt-line. The inner `None` is a flush.
pub fn next_line<'a>(bytes: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    let (digits, rest) = bytes.split_at_checked(4)?;
    let length = u16::from_be_bytes(hex::decode(digits).ok()?.try_into().ok()?);
    let (line, rest) =
        rest.split_at_checked(if digits == FLUSH { 0 } else { usize::from(length).checked_sub(4)? })?;
    *bytes = rest;
    Some((digits != FLUSH).then_some(line))
}

pub fn line(text: &str) -> String {
    format!("{:04x}{text}\n", text.len() + 5)
}

fn id(text: &str) -> Result<Option<String>, &'static str> {
    let is_id = [40, 64].contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_id.then(|| text.bytes().any(|byte| byte != b'0').then(|| text.to_ascii_lowercase())).ok_or(UNREADABLE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_updates_are_read_or_the_push_is_refused() {
        let (none, some) = ("0".repeat(40), "A".repeat(40));
        let lines = [
            format!("shallow {some}"),
            format!("{none} {some} refs/heads/a\0 push-options"),
            format!("{some} {none} refs/heads/b"),
        ];
        let whole =
            format!("{}0000{}0000PACK", String::from_iter(lines.map(|text| line(&text))), line("ci.skip"));
        let (updates, pack) = read(whole.as_bytes()).unwrap();
        let read_as = updates.iter().map(|it| (it.name.as_str(), it.old.clone(), it.new.is_some()));
        assert_eq!(
            Vec::from_iter(read_as),
            [("refs/heads/a", None, true), ("refs/heads/b", Some("a".repeat(40)), false)]
        );
        assert_eq!((pack, read(b"0000").unwrap().0.len()), (PACK, 0));
        for start in [
            &whole[..100],
            "0001",
            "+004",
            &format!("{}0000", line(&format!("{none} {none} refs/heads/main"))),
            &line("push-cert\0"),
            &format!("{}0000", line("a b refs/heads/a")),
        ] {
            assert!(read(start.as_bytes()).is_err(), "{start}");
        }
    }
}
