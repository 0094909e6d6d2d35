//! A brokered AWS key, against MinIO, which checks each signature.

use habitat_tests::network::{Network, S3, SECRET, SECRET_TAIL};
use habitat_tests::{assert_has, assert_lacks};

use super::residue::assert_only_the_runner_has;

/// Curl signs by itself, and starts much sooner than Python.
const SIGNED: &str = r#"signed() {
    curl -sS --aws-sigv4 aws:amz:us-east-1:s3 -u "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" -H x-amz-content-sha256:UNSIGNED-PAYLOAD \
        ${AWS_SESSION_TOKEN:+-H "x-amz-security-token: $AWS_SESSION_TOKEN"} "$@"
}
verdict() { signed "$@" | grep -o 'ListAllMyBucketsResult\|SignatureDoesNotMatch\|InvalidTokenId' | head -1; }"#;
const GOOD: &str = "ListAllMyBucketsResult";

fn with_key(host: &str, has_tls: bool) -> Network {
    let mut network = Network::new();
    network.start_s3(has_tls);
    network.borrow_clients();
    let url = format!("http{}://{host}", if has_tls { "s" } else { "" });
    network.write(
        network.home.join(".aws/config"),
        format!("[default]\nregion = us-east-1\nendpoint_url = {url}\n"),
    );
    network.add_item("key", &format!("--preset aws --username tester --host {host}"));
    network
}

#[test]
fn the_aws_command_uploads_100_mib_in_parts_and_gets_them_back() {
    let network = with_key(S3, true);
    let script = "head -c 100M /dev/urandom > /tmp/large; aws s3 mb s3://things; aws s3 cp --quiet /tmp/large s3://things
        aws s3 cp s3://things/large - | cmp - /tmp/large";
    assert_eq!(network.run("--secret key", script).ok(), "make_bucket: things");
    let parts = super::audited(&network, "request").into_iter().filter(|request| request["method"] == "PUT");
    assert_eq!(parts.filter(|request| request["sent"].as_u64() > Some(1 << 20)).count(), 13);
    assert_eq!(network.denied(), [""; 0]);
}

#[test]
fn boto3_works_with_presigned_urls_and_a_key_from_sts_which_end_with_the_call() {
    let network = with_key(S3, true);
    assert_eq!(
        network.run("--secret key", "/usr/bin/python3 clients/with_boto3.py").ok(),
        "listed 1\nunchanged True\npresigned plain\ntemporary plain\ntemporary and presigned plain"
    );
    for script in [
        r#"status "$(cat presigned)""#,
        &format!("{SIGNED}; . temporary; signed -o /dev/null -w '%{{http_code}}' https://{S3}/"),
    ] {
        let later = network.run("--secret key", script);
        assert_has(&later.stderr, "work only in the call that made them");
        assert!(later.ok().starts_with("40") && network.run_directly(script).ok().starts_with("40"));
    }
    let old = "import boto3; print(boto3.client('s3').generate_presigned_url('get_object', {'Bucket': 'things', 'Key': 'plain'}))";
    assert_has(
        network.run("--secret key", &format!(r#"status "$(/usr/bin/python3 -c "{old}")""#)).stderr,
        "version 2",
    );
    // A URL that the owner has presigned passes as it is.
    let presign = "AWS_CA_BUNDLE=$SSL_CERT_FILE AWS_ACCESS_KEY_ID=tester AWS_SECRET_ACCESS_KEY=$TOKEN aws s3 presign s3://things/plain > owners";
    network.run_directly(presign).ok();
    assert_eq!(network.run("--secret key", r#"curl -sS "$(cat owners)""#).ok(), "plain");
}

#[test]
fn signed_chunks_are_signed_again_for_a_store_on_this_machine() {
    let network = with_key("localhost:9000", false);
    // Without TLS mc signs each chunk, and with a checksum it sends unsigned ones and a trailer.
    let script = r#"export MC_HOST_s="http://$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY@localhost:9000"
        head -c 3000001 /dev/urandom > /tmp/file; mc -q mb s/things > /dev/null
        for options in --disable-multipart --checksum=crc32c; do
            mc --debug cp $options /tmp/file s/things 2>&1 | grep -o 'STREAMING-[A-Z0-9-]*'; mc cat s/things/file | cmp - /tmp/file
        done"#;
    assert_eq!(
        network.run("--secret key", script).ok(),
        "STREAMING-AWS4-HMAC-SHA256-PAYLOAD\nSTREAMING-UNSIGNED-PAYLOAD-TRAILER"
    );

    // No client here signs a trailer. The chunks' signatures are replaced unread, so zeros will do.
    let with_trailer = |size: &str| {
        let script = format!(
            r#"zeros=$(printf %064d 0); chunk='%s;chunk-signature=%s\r\n'
            printf "$chunk""abc\r\n$chunk""x-amz-checksum-crc32:NSRBwg==\r\nx-amz-trailer-signature:%s\r\n\r\n" {size} $zeros 0 $zeros $zeros > /tmp/body
            status -T /tmp/body --aws-sigv4 aws:amz:us-east-1:s3 -u "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" -H content-encoding:aws-chunked \
                -H x-amz-content-sha256:STREAMING-AWS4-HMAC-SHA256-PAYLOAD-TRAILER -H x-amz-decoded-content-length:3 \
                -H x-amz-trailer:x-amz-checksum-crc32 http://localhost:9000/things/short"#
        );
        network.run("--secret key", &script)
    };
    assert_eq!(with_trailer("3").ok(), "200");
    assert_has(with_trailer("200001").stderr, "a signed chunk may have 2 MiB");
}

#[test]
fn the_placeholder_signs_only_as_its_user_at_its_host_and_in_its_call() {
    let network = with_key(S3, true);
    let run = |script: &str| {
        network.run("--secret key --allow-host other.example.test:9000", &format!("{SIGNED}; {script}"))
    };
    assert_eq!(run(&format!("verdict https://{S3}/; echo $AWS_SECRET_ACCESS_KEY > old")).ok(), GOOD);
    assert_eq!(network.read("old").trim().len(), SECRET.len());
    assert_eq!(run("verdict https://other.example.test:9000/").ok(), "SignatureDoesNotMatch");
    assert_eq!(
        run(&format!("AWS_SECRET_ACCESS_KEY=$(cat old) verdict https://{S3}/")).ok(),
        "SignatureDoesNotMatch"
    );
    assert_has(run(&format!("AWS_ACCESS_KEY_ID=other signed https://{S3}/")).ok(), "InvalidAccessKeyId");

    // It is never sent itself, wherever the command puts it.
    network.add_item("web", "--preset aws --username tester --host api.example.test");
    let script = "TOKEN=$AWS_SECRET_ACCESS_KEY; with_token https://api.example.test/private; curl -sSu a:$TOKEN https://api.example.test/private";
    assert_eq!(network.run("--secret web", script).ok(), "unauthorized\nunauthorized");
    assert_lacks(network.received(), SECRET_TAIL);
}

#[test]
fn a_temporary_key_is_brokered_with_its_session_token() {
    let network = with_key(S3, true);
    let add = r#"export AWS_CA_BUNDLE=$SSL_CERT_FILE AWS_ACCESS_KEY_ID=tester AWS_SECRET_ACCESS_KEY=$TOKEN
        aws sts assume-role --role-arn arn:aws:iam::000000000000:role/any --role-session-name test --output text \
            --query 'Credentials.[AccessKeyId, SecretAccessKey, SessionToken]' | { read -r id key token
            printf 'AWS_ACCESS_KEY_ID=%s\nAWS_SECRET_ACCESS_KEY=%s\nAWS_SESSION_TOKEN=%s\n' $id $key $token > ~/.env; echo $key ${token##*.}; }"#;
    let values = network.run_directly(add).ok();
    network
        .shell(&format!("echo AWS_ENDPOINT_URL=https://{S3} >> ~/.env; anima vault import ~/.env; rm ~/.env"))
        .ok();
    let script = format!(
        "{SIGNED}; [ $(verdict https://{S3}/) = {GOOD} ]; AWS_SESSION_TOKEN=x$AWS_SESSION_TOKEN signed -i https://{S3}/none"
    );
    for value in values.split(' ') {
        assert_only_the_runner_has(&network, "AWS_SECRET_ACCESS_KEY", &script, value);
    }
}
