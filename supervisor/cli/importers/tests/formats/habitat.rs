//! Habitat's own export.

use habitat_api::Time;
use habitat_api::item::{Delivery, Fields, Item, ItemType, Library};
use habitat_api::secret::Secret;
use habitat_importers::Exporter;

use crate::{assert_refused, assert_remarks, import};

pub fn export(items: &[(&Item, &Fields)]) -> String {
    let mut written = Vec::new();
    let mut exporter = Exporter::new(&mut written).unwrap();
    items.iter().for_each(|(item, fields)| exporter.add(item, fields).unwrap());
    exporter.finish().unwrap();
    String::from_utf8(written).unwrap()
}

#[test]
fn an_export_imports_back_whole() {
    let values = [("card.code", "007"), ("password", " a\r\n\"例\" "), ("totp", "JBSWY3DPEHPK3PXP")];
    let fields = Fields::from(values.map(|(name, value)| (name.to_owned(), Secret::new(value))));
    let full = Item {
        id: 7,
        version: 3,
        library: Library::Agent,
        item_type: ItemType::Custom,
        title: " Forge ".into(),
        url: Some("https://forge.test".into()),
        uris: vec!["b".into(), "a".into()],
        username: Some("dev".into()),
        tags: vec!["work".into()],
        env_name: Some("FORGE".into()),
        fields: fields.keys().cloned().collect(),
        plain: false,
        created_at: Time(1000),
        updated_at: Time(2000),
        hosts: vec!["forge.test:8443".to_owned().try_into().unwrap()],
        delivery: Delivery::Brokered,
        header: Some("x-key".into()),
        query: Some("key".into()),
        in_path: true,
        body_field: Some("auth.key".into()),
        made_by: Some("a token".into()),
        has_agents_title: true,
        has_agents_tags: true,
        workspaces: vec!["/src/shop".into()],
        everywhere: false,
    };
    let bare = Item { title: "bare".into(), plain: true, ..Item::default() };
    let text = export(&[(&full, &fields), (&bare, &Fields::new())]);
    assert!(!text.contains("a token") && !text.contains("\"id\""));
    let found =
        Vec::from_iter(import("vault.json", text).entries.into_iter().map(|one| (one.item, one.fields)));
    assert_eq!(found, [(Item { id: 0, version: 0, made_by: None, ..full }, fields), (bare, Fields::new())]);
    assert_eq!(import("vault.json", export(&[])).entries, []);
}

#[test]
fn what_cannot_be_read_whole_is_refused() {
    let text = r#"{"format":"habitat-vault","version":1,"items":[{"title":"a","fields":{"pin":"hunter2"}}]}"#;
    assert_eq!(import("vault.json", text).entries.len(), 1);
    for (old, new, cause) in [
        (r#"1,"items":["#, r#"2,"items":[7,"#, "a newer Habitat"),
        (r#""version":1,"#, "", "which version"),
        ("]}", "", "cut short"),
        (r#""title""#, r#""password":"hunter2","title""#, "item 1 has a member"),
        (r#""title""#, r#""library":"hunter2","title""#, "line 1, column"),
        ("habitat-vault", "other", "neither Habitat nor Bitwarden"),
    ] {
        assert_refused("vault.json", text.replace(old, new), cause);
    }
    let brokered = import("vault.json", text.replace(r#""title""#, r#""delivery":"brokered","title""#));
    assert_remarks(&brokered.skipped, &[("item 1", "needs a host")]);
}
