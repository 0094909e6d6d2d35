//! CSV, from each exporter and from spreadsheets.

use habitat_api::item::ItemType;

use crate::samples::SAMPLES;
use crate::{assert_refused, assert_remarks, fields, import};

pub const BITWARDEN: &str = "\
folder,favorite,type,name,notes,fields,reprompt,archivedDate,login_uri,login_username,login_password,login_totp\r
Work,1,login,Forge,,\"pin: 007\nkey: k\",0,,\"https://a.test,b.test\",dev, p ,JBSWY3DPEHPK3PXP\r
,,note,Codes,text,\"pem: one\ntwo\",0,2026-01-02T03:04:05Z,,,,\r
,,login,Base,,a: b: c,0,,\"https://a.test/,https://me:x,hunter2@b.test\",,,";

#[test]
fn bitwardens_cells_are_taken_apart() {
    let found = import("a.csv", BITWARDEN);
    let [login, note, base] = &found.entries[..] else { panic!("{found:?}") };
    assert_eq!(
        fields(login),
        [("key", "k"), ("password", " p "), ("pin", "007"), ("totp", "JBSWY3DPEHPK3PXP")]
    );
    assert_eq!(
        (found.source, &*login.item.tags[0], &*login.item.uris[0]),
        ("Bitwarden CSV", "Work", "b.test")
    );
    assert_eq!(fields(note), [("fields", "pem: one\ntwo"), ("notes", "text")]);
    assert_eq!((note.item.item_type, &*note.item.tags[0]), (ItemType::SecureNote, "archived"));
    assert_eq!(base.item.uris, ["https://b.test"]);
    assert_remarks(
        &found.adjusted,
        &[("line 4", "together"), ("line 6", "twice"), ("line 6", "credentials")],
    );
}

#[test]
fn keepassxcs_groups_become_tags_without_the_root() {
    let groups = ["Root", "Root/A/B", "Root/A/Recycle Bin", "Root/Recycle Bin/A", "Root/Papierkorb"];
    let rows = String::from_iter(groups.map(|group| format!("{group},same,p,0,2026-01-02T03:04:05Z\n")));
    let found = import("a.csv", format!("Group,Title,Password,Icon,Created\n{rows}"));
    let tags = Vec::from_iter(found.entries.iter().map(|entry| entry.item.tags.concat()));
    assert_eq!(tags, ["", "A/B", "A/Recycle Bin"]);
    assert_eq!((found.source, fields(&found.entries[0])), ("KeePassXC CSV", vec![("password", "p")]));
    assert_eq!(found.entries[0].item.created_at.to_string(), "2026-01-02T03:04:05Z");
    assert_remarks(&found.skipped, &[("line 5", "recycle bin"), ("line 6", "recycle bin")]);
}

#[test]
fn one_password_and_chrome_are_known() {
    let header = "Title,Url,Username,Password,OTPAuth,Favorite,Archived,Tags,Notes";
    let found = import("a.csv", format!("{header}\na,,me,p,,true,FALSE,x;y,n\nb,,me,p,,false,true,,"));
    assert_eq!(
        (found.source, fields(&found.entries[0])),
        ("1Password CSV", vec![("notes", "n"), ("password", "p")])
    );
    assert_eq!(
        Vec::from_iter(found.entries.iter().map(|entry| entry.item.tags.join(" "))),
        ["x y", "archived"]
    );

    let found = import("a.csv", "name,url,username,password,note\na,https://a.test/,me,p\nb,,me,q,n\n");
    assert_eq!((found.source, found.entries.len()), ("Chrome CSV", 2));
    assert_remarks(&found.adjusted, &[]);
}

#[test]
fn an_unknown_or_second_column_is_a_secret_field() {
    let found = import("a.csv", "title,password,Icon,unused,Password,\na,1,2,,3,4");
    assert_eq!(
        fields(&found.entries[0]),
        [("Icon", "2"), ("Password", "3"), ("field", "4"), ("password", "1")]
    );
}

#[test]
fn a_spreadsheets_layout_changes_nothing() {
    let texts = SAMPLES
        .iter()
        .filter(|(name, _)| name.ends_with(".csv") && *name != "keepass1.csv")
        .map(|(_, text)| *text);
    let contents = |text: &[u8]| {
        let found = import("a.txt", text);
        let entries = Vec::from_iter(found.entries.into_iter().map(|entry| (entry.item, entry.fields)));
        (found.source, entries, found.skipped.len(), found.adjusted.len())
    };
    for text in texts.chain([BITWARDEN]) {
        for (separator, above) in
            [(b';', "sep=;\r\n"), (b'\t', "My passwords\t\t\n\n"), (b'|', ""), (b',', "A, b\r")]
        {
            let mut reader = csv::Reader::from_reader(text.as_bytes());
            let mut writer = csv::WriterBuilder::new().delimiter(separator).from_writer(Vec::from(above));
            writer.write_record(reader.headers().unwrap().iter().map(str::to_uppercase)).unwrap();
            for row in reader.records().map(Result::unwrap) {
                writer.write_record(vec![""; row.len()]).unwrap();
                writer.write_record(&row).unwrap();
            }
            assert_eq!(contents(&writer.into_inner().unwrap()), contents(text.as_bytes()));
        }
    }
}

#[test]
fn rows_out_of_place_are_listed() {
    let found = import(
        "a.csv",
        "a,hunter2,me,\ntitle,password,username,url\n\n\nb,p\ntitle,password,username,url\nhunter2\nTotal,,,2",
    );
    assert_remarks(&found.skipped, &[("line 1", "above"), ("line 6", "repeats"), ("line 7", "ends before")]);
    assert_remarks(&found.adjusted, &[("line 5", "fewer cells"), ("line 8", "no password")]);
}

#[test]
fn a_password_that_cannot_be_known_stops_the_import() {
    let file = |cell: &str| format!("title;password\r\n\r\nx;\"y\r\n\"\r\na;{cell}\r\nb;c\r\n");
    for (cell, cause) in [
        ("1.23E+15", "line 5: a spreadsheet has turned the password into a rounded number"),
        ("1,23457E+11", "a rounded number"),
        ("#NAME?", "a formula's error"),
        ("Err:509", "a formula's error"),
        ("\"hunter2", "line 5: a quote"),
        ("\"hunter2\"x", "line 5: a quote"),
        ("hunter2;x", "line 5: it has more cells"),
    ] {
        assert_refused("a.csv", file(cell), cause);
    }
    for cell in ["123E+15", "1.23e15", "#NAME", "007", "a\"b\"", "=1+1", " a ", "\\"] {
        assert_eq!(fields(&import("a.csv", file(cell)).entries[1]), [("password", cell)]);
    }
    assert_refused("a.csv", "title, password\na, hunter2", "spaces beside the separators");
    assert_eq!(import("a.csv", "title, password\na,hunter2").entries.len(), 1);
    assert_refused("a.csv", "a,hunter2", "no header");
}

#[test]
fn a_doubtful_cell_is_kept_with_a_remark() {
    for (cell, reason) in
        [("a\r\nb", "CRLF"), ("{REF:P@I:1}", "reference"), ("'=a", "marks text"), ("pÃ¤ss", "code page")]
    {
        let found = import("a.csv", format!("title,password\r\na,\"{cell}\"\r\n"));
        assert_eq!(fields(&found.entries[0]), [("password", cell)]);
        assert_remarks(&found.adjusted, &[("line 2", reason)]);
    }
    let found = import("a.csv", "username,password\n4.9E+11,päss");
    assert_remarks(&found.adjusted, &[("line 2", "\"username\" into a rounded number")]);
}

#[test]
fn other_managers_headers_put_each_cell_in_its_place() {
    for header in [
        "Account,Login Name,Password,Web Site,Comments,otpSecret,Group",
        "Name,Login,Pwd,Url,Note,OTP,Folder",
        "entry,e-mail,pass,uri,description,TOTP secret,category",
        "name,username,password,url,extra,totp,grouping",
    ] {
        let found =
            import("a.csv", format!("{header}\nBank,me,hunter2,https://a.test,n,JBSWY3DPEHPK3PXP,Home"));
        let item = &found.entries[0].item;
        let metadata = (&*item.title, item.username.as_deref(), item.url.as_deref(), item.tags.concat());
        assert_eq!(metadata, ("Bank", Some("me"), Some("https://a.test"), "Home".to_owned()), "{header}");
        assert_eq!(
            fields(&found.entries[0]),
            [("notes", "n"), ("password", "hunter2"), ("totp", "JBSWY3DPEHPK3PXP")]
        );
    }
    // Beside a title and a user name, these may be secrets.
    let found =
        import("a.csv", "Account,email,title,username,password\n12345,a@b.test,Bank,me,p\n,a@b.test,Mail,,p");
    assert_eq!(fields(&found.entries[0]), [("Account", "12345"), ("email", "a@b.test"), ("password", "p")]);
    assert_eq!(found.entries[1].item.username.as_deref(), Some("a@b.test"));
}

#[test]
fn lastpasss_notes_and_folders_are_no_logins() {
    let rows = "http://sn,,,text,Gate,Home\nhttp://group,,,,,Empty\nhttp://,me,a&amp;b,,Shop,";
    let found = import("a.csv", format!("url,username,password,extra,name,grouping\n{rows}"));
    let [note, login] = &found.entries[..] else { panic!("{found:?}") };
    assert_eq!((note.item.item_type, &note.item.url, &login.item.url), (ItemType::SecureNote, &None, &None));
    assert_remarks(&found.skipped, &[("line 3", "folder")]);
    assert_remarks(&found.adjusted, &[("line 4", "HTML")]);
}

#[test]
fn keepass_ones_escapes_are_read_or_the_file_is_refused() {
    let file = |cell: &str| {
        format!("\"Account\",\"Login Name\",\"Password\",\"Web Site\"\n\"a\",\"\",{cell},\"\"\n")
    };
    for (cell, password) in [(r#""\\""#, "\\"), (r#""\"a\",\\\"""#, r#""a",\""#), (r#""a""b""#, "a\"b")] {
        assert_eq!(fields(&import("a.csv", file(cell)).entries[0]), [("password", password)]);
    }
    for cell in [r#""hunter2\x""#, r"hunter2\\", r#""hunter2\\""b""#] {
        assert_refused("a.csv", file(cell), "line 2: the header is KeePass 1.x's");
    }
}
