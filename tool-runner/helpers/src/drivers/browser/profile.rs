//! The profile that Chromium starts with. It is in the jail's /tmp, which is memory, and ends with the call.

use std::path::Path;
use std::{fs, io};

use base64::prelude::{BASE64_STANDARD, Engine};
use habitat_jail::trust::ADDED_ROOTS;
use habitat_protocol::call::BROWSER_PROFILE;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::json;

pub fn write() -> io::Result<()> {
    // Chromium has its own root certificates, and ignores variables such as `SSL_CERT_FILE`.
    let added = fs::read(ADDED_ROOTS).unwrap_or_default();
    let roots = CertificateDer::pem_slice_iter(&added).flatten().map(|root| BASE64_STANDARD.encode(root));
    let roots = Vec::from_iter(roots);
    // A machine whose policy names authorities of its own replaces that list. So both lists have ours, and the second
    // takes an entry only with a constraint.
    let anywhere = json!({ "permitted_cidrs": ["0.0.0.0/0", "::/0"] });
    let constrained =
        Vec::from_iter(roots.iter().map(|root| json!({ "certificate": root, "constraints": anywhere })));
    let preferences = json!({
        "certificates": { "ca_certificates": roots, "ca_certificates_with_constraints": constrained },
        // If a certificate warning could be bypassed, an impostor's page would have the origin that a secret is meant
        // for.
        "ssl": { "error_override_allowed": false },
        // These features would store what is typed, or contact hosts that no page has named.
        "credentials_enable_service": false,
        "autofill": { "profile_enabled": false, "credit_card_enabled": false },
        "alternate_error_pages": { "enabled": false },
        "browser": { "enable_spellchecking": false },
        "net": { "network_prediction_options": 2 },
        "safebrowsing": { "enabled": false },
        "search": { "suggest_enabled": false },
        "signin": { "allowed": false, "allowed_on_next_startup": false },
        "spellcheck": { "dictionaries": [], "dictionary": "" },
    });
    let folder = Path::new(BROWSER_PROFILE).join("Default");
    fs::create_dir_all(&folder)?;
    fs::write(folder.join("Preferences"), preferences.to_string())
}
