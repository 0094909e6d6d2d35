//! What a request says of its Signature Version 4, and how to make that signature with a key.

use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{
    PercentEncodingMode, SignableBody, SignableRequest, SignatureLocation, SigningInstructions,
    SigningSettings, UriPathNormalizationMode, sign,
};
use aws_sigv4::sign::v4::SigningParams;
use hyper::header::{AUTHORIZATION, HOST};
use hyper::http::request::Parts;

use crate::credentials::places::form_members;

pub const CONTENT_HASH: &str = "x-amz-content-sha256";
pub const SESSION_TOKEN: &str = "x-amz-security-token";
const ALGORITHM: &str = "AWS4-HMAC-SHA256";
/// The parameters that the signer adds to a presigned URL.
const PRESIGNED: [&str; 6] = [
    "X-Amz-Algorithm",
    "X-Amz-Credential",
    "X-Amz-Date",
    "X-Amz-Expires",
    "X-Amz-Signature",
    "X-Amz-SignedHeaders",
];
const OTHER_VERSION: &str = "it has a signature of version 2 or 4a";
const MALFORMED: &str = "its signature is malformed";

#[derive(Clone)]
pub struct Signature {
    pub key_id: String,
    pub region: String,
    pub service: String,
    pub time: SystemTime,
    pub value: String,
    pub session_token: Option<String>,
    /// Set for a presigned URL.
    pub lifetime: Option<Duration>,
    /// The pairs of the query that it covers, as they are spelled.
    pub query: Vec<String>,
    headers: Vec<String>,
}

pub struct Key<'a> {
    pub secret: &'a str,
    pub session_token: Option<&'a str>,
}

/// S3 signs a path as it is. Other services tidy it and encode it once more.
#[derive(Clone, Copy)]
pub enum PathStyle {
    AsItIs,
    Encoded,
}

impl PathStyle {
    pub const ALL: [Self; 2] = [Self::AsItIs, Self::Encoded];
}

impl Signature {
    /// `None` if the request has no signature of AWS.
    pub fn of(head: &Parts) -> Option<Result<Self, &'static str>> {
        let header =
            |name: &str| head.headers.get(name).and_then(|value| value.to_str().ok()).map(str::to_owned);
        let query = head.uri.query().unwrap_or_default();
        let parameter = |name: &str| form_members(query).find(|one| one.name == name).map(|one| one.value);
        let pairs = query.split('&').filter(|pair| !pair.is_empty()).map(str::to_owned);
        let read = match (header(AUTHORIZATION.as_str()).as_deref(), parameter("X-Amz-Algorithm")) {
            (Some(text), _) if let Some(parts) = text.strip_prefix("AWS4-HMAC-SHA256 ") => {
                let part = |name| {
                    parts.split(',').find_map(|part| part.trim().strip_prefix(name)).map(str::to_owned)
                };
                let parts =
                    [part("Credential="), header("x-amz-date"), part("SignedHeaders="), part("Signature=")];
                Self::new(parts, header(SESSION_TOKEN), pairs.collect())
            }
            (None, Some(algorithm)) if algorithm == ALGORITHM => {
                let own =
                    pairs.filter(|pair| !PRESIGNED.contains(&pair.split('=').next().unwrap_or_default()));
                let parts = ["X-Amz-Credential", "X-Amz-Date", "X-Amz-SignedHeaders", "X-Amz-Signature"];
                let seconds = parameter("X-Amz-Expires").and_then(|seconds| seconds.parse::<u32>().ok());
                let signature =
                    Self::new(parts.map(parameter), parameter("X-Amz-Security-Token"), own.collect());
                signature
                    .zip(seconds)
                    .map(|(it, seconds)| Self { lifetime: Some(Duration::from_secs(seconds.into())), ..it })
            }
            (Some(text), _) if text.starts_with("AWS") => return Some(Err(OTHER_VERSION)),
            (_, algorithm) => return algorithm.or(parameter("AWSAccessKeyId")).map(|_| Err(OTHER_VERSION)),
        };
        Some(read.filter(|_| head.uri.path().starts_with('/')).ok_or(MALFORMED))
    }

    fn new(
        [scope, date, headers, value]: [Option<String>; 4],
        session_token: Option<String>,
        query: Vec<String>,
    ) -> Option<Self> {
        let (scope, date) = (scope.filter(|scope| scope.bytes().all(|byte| byte.is_ascii_graphic()))?, date?);
        let ["aws4_request", service, region, _, key_id] = Vec::from_iter(scope.rsplitn(5, '/'))[..] else {
            return None;
        };
        let [year, month, day, minutes, seconds] =
            [0..4, 4..6, 6..11, 11..13, 13..date.len()].map(|at| date.get(at));
        let time = format!("{}-{}-{}:{}:{}", year?, month?, day?, minutes?, seconds?);
        Some(Self {
            key_id: key_id.to_owned(),
            region: region.to_owned(),
            service: service.to_owned(),
            time: humantime::parse_rfc3339(&time).ok()?,
            value: value?,
            session_token,
            lifetime: None,
            query,
            headers: headers?.split(';').map(str::to_ascii_lowercase).filter(|name| name != "host").collect(),
        })
    }

    /// Signs what this signature covers, as far as the request still has it. The host is always covered. Returns what
    /// to add to the request, and the signature itself.
    pub fn make(
        &self,
        head: &Parts,
        key: &Key,
        style: PathStyle,
        payload: &str,
    ) -> Option<(SigningInstructions, String)> {
        let mut settings = SigningSettings::default();
        (settings.excluded_headers, settings.expires_in) = (None, self.lifetime);
        if self.lifetime.is_some() {
            settings.signature_location = SignatureLocation::QueryParams;
        }
        if let PathStyle::AsItIs = style {
            settings.percent_encoding_mode = PercentEncodingMode::Single;
            settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
        }
        let token = key.session_token.map(str::to_owned);
        let identity = Credentials::new(&self.key_id, key.secret, token, None, "vault").into();
        let parameters =
            SigningParams::builder().identity(&identity).region(&self.region).name(&self.service);
        let parameters = parameters.time(self.time).settings(settings).build().ok()?.into();

        let host = match head.headers.get(HOST) {
            Some(host) => host.to_str().ok()?,
            None => head.uri.authority()?.as_str(),
        };
        let covered =
            head.headers.iter().filter(|(name, _)| self.headers.iter().any(|own| own == name.as_str()));
        let covered =
            covered.map(|(name, value)| Some((name.as_str(), str::from_utf8(value.as_bytes()).ok()?)));
        let headers = Option::<Vec<_>>::from_iter(covered)?.into_iter().chain([("host", host)]);
        let url = format!("{}?{}", head.uri.path(), self.query.join("&"));
        let body = SignableBody::Precomputed(payload.to_owned());
        let request = SignableRequest::new(head.method.as_str(), url, headers, body).ok()?;
        Some(sign(request, &parameters).ok()?.into_parts())
    }
}
