//! What a command or a server may send to the parts of the broker that hold a secret.

use habitat_api::Delivery;
use habitat_api::item::DatabaseUrl;
use habitat_api::network::Endpoint;
use habitat_api::secret::Secret;
use habitat_broker::aws::chunks::ChunkSigner;
use habitat_broker::aws::signature::{Key, PathStyle, Signature};
use habitat_broker::aws::sts;
use habitat_broker::credentials::issued::{Exchange, Reply};
use habitat_broker::credentials::places::Swapper;
use habitat_broker::credentials::{Credentials, Swapped, placeholder};
use habitat_broker::postgres::messages::Startup;
use habitat_broker::push::{commands, pack::Commits};
use habitat_broker::ssh::hosts;
use habitat_protocol::call::Brokering;

const VALUE: &str = "the-real-value";

/// The URL that a command gets names the same login, and no startup message can name a second one.
pub fn databases(input: &[u8]) {
    if let Ok(url) = DatabaseUrl::parse(&String::from_utf8_lossy(input)) {
        let given = DatabaseUrl::parse(&url.for_command("placeholder", None)).unwrap();
        assert_eq!(given.password.expose(), b"placeholder");
        assert_eq!((given.server, given.user, given.database), (url.server, url.user, url.database));
    }
    if let Some(Startup::Session(message)) = Startup::parse(input) {
        for (name, value) in &message.others {
            assert!(
                !["user", "database", ""].contains(&name.as_str())
                    && !format!("{name}{value}").contains('\0')
            );
        }
    }
}

/// The input is a URL, an `Authorization` and a body, on a line each. Signed chunks keep their length, however they are cut.
pub fn signatures(input: &[u8]) {
    let mut lines = input.splitn(3, |byte| *byte == b'\n');
    let [url, authorization, body] = [(); 3].map(|()| lines.next().unwrap_or_default());
    let request = hyper::Request::put(url).header("host", "s3.test").header("x-amz-date", "20260101T000000Z");
    let request =
        if authorization.is_empty() { request } else { request.header("authorization", authorization) };
    let Ok((head, ())) = request.body(()).map(hyper::Request::into_parts) else { return };
    let Some(Ok(signature)) = Signature::of(&head) else { return };
    let key = Key { secret: VALUE, session_token: Some("token") };
    for style in PathStyle::ALL {
        assert!(
            signature.make(&head, &key, style, "UNSIGNED-PAYLOAD").is_none_or(|(_, made)| made.len() == 64)
        );
    }
    let signed = |piece: usize| {
        let mut signer = ChunkSigner::new(&signature, VALUE, "0".repeat(64));
        let chunks: Vec<_> =
            body.chunks(piece).map(|piece| signer.push(piece).ok()).collect::<Option<_>>()?;
        Some([chunks.concat(), signer.finish().ok()?].concat())
    };
    let whole = signed(usize::MAX);
    assert!(whole == signed(7) && whole.is_none_or(|whole| whole.len() == body.len()));
}

/// `PH` stands for a placeholder. Its value goes only where a parser finds it under the item's name, and a reply keeps its length.
pub fn placeholders(input: &[u8]) {
    assert!(placeholder::is_placeholder(&placeholder::shaped_like(input)));
    let (target, mut credentials) = (Endpoint::parse("a.test", 443).unwrap(), Credentials::default());
    let (hosts, name) = (vec![target.clone()], Some("key".to_owned()));
    let rules = Brokering {
        delivery: Delivery::Brokered,
        hosts,
        query: name.clone(),
        body_field: name,
        ..Brokering::default()
    };
    let own = credentials.add(rules.clone(), Secret::new(VALUE)).unwrap();
    let text = String::from_utf8_lossy(input).replace("PH", &own).replace("real", "");
    let mut swapper = Swapper {
        credentials: &credentials,
        target: &target,
        is_tls: true,
        swapped: &mut Swapped::default(),
    };
    let forms = [
        swapper.in_url("", Some(&text)).map(|url| url[1..].to_owned()),
        swapper.in_body(&text, "application/x-www-form-urlencoded"),
    ];
    for form in
        forms.into_iter().flatten().filter(|form| form.contains('&') || !form.trim_start().starts_with('{'))
    {
        assert!(
            url::form_urlencoded::parse(form.as_bytes())
                .all(|(name, value)| name == "key" || !value.contains(VALUE))
        );
    }
    if let Some(Ok(mut json)) =
        swapper.in_body(&text, "application/json").map(|json| json.parse::<serde_json::Value>())
    {
        json["key"].take();
        assert!(!json.to_string().contains(VALUE));
    }
    let exchange =
        Exchange { credential: credentials.own()[0].clone(), is_login: true, is_post: true, is_form: true };
    if let Reply::Changed(changed) = exchange.read(&credentials, text.as_bytes(), true) {
        assert_eq!(changed.len(), text.len());
    }
    assert!(
        sts::with_placeholders(&credentials, &rules, &text).is_none_or(|changed| changed.len() == text.len())
    );
}

/// Each commit's ancestors include itself.
pub fn pushes(input: &[u8]) {
    let Ok((updates, pack)) = commands::read(input) else { return };
    for new in updates.iter().take(2).filter_map(|update| update.new.as_ref()) {
        let (met, beyond) = Commits::read(pack, new.len()).ancestors(new);
        assert!(met.contains(new) && beyond.iter().all(|id| met.contains(id) && id.len() == new.len()));
    }
}

/// The broker holds only so much of a key exchange.
pub fn key_exchanges(input: &[u8]) {
    let proof = match hosts::Exchange::read(input) {
        hosts::Exchange::Incomplete => return assert!(input.len() <= hosts::EXCHANGE_BYTES),
        hosts::Exchange::Without => hosts::HostProof::of_binding(input),
        hosts::Exchange::Proved(proof) => Some(*proof),
    };
    // Whoever makes up a key can sign anything with it, so only the absence of a panic is asked.
    let _either = proof.map(|proof| proof.is_of_session(b"session") && proof.is_known_as(&[], ""));
}
