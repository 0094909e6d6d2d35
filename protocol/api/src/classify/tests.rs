use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use super::*;

#[track_caller]
fn assert_all(rarity: Rarity, values: &[&str]) {
    for value in values {
        assert_eq!(Rarity::of(value.as_bytes()), rarity, "{value}");
    }
}

#[test]
fn words_and_numbers_are_common() {
    assert_all(
        Rarity::Common,
        &["", "e", "4821", "x7Q!z", "123456", "10485760", "postgres", "localhost", "Development"],
    );
    assert_all(
        Rarity::Common,
        &["PASSWORD", "changeme", "minioadmin", "elasticsearch", "пароль", "xxxxxxxxxxxx"],
    );
}

#[test]
fn names_and_addresses_are_uncommon() {
    assert_all(
        Rarity::Uncommon,
        &["hunter2", "x7Qp!z", "password123", "shop_development", "us-east-1", "rabbitmq"],
    );
    assert_all(Rarity::Uncommon, &["127.0.0.1", "192.168.100.200", "America/New_York", "utf8mb4", "My Shop"]);
    assert_all(
        Rarity::Uncommon,
        &["http://localhost:3000", "redis://localhost:6379/0", "noreply@mail.example.test"],
    );
    assert_all(
        Rarity::Uncommon,
        &["/var/log/shop/app.log", "postgres://shop:postgres@localhost:5432/shop_dev"],
    );
    assert_all(Rarity::Uncommon, &["https://s3.eu-west-1.example.test/api/v2", "0123456789abcdef"]);
}

#[test]
fn tokens_passwords_and_passphrases_are_rare() {
    assert_all(
        Rarity::Rare,
        &["hunter2-5c1d0e9b7a", "Summer2024!", "Tr0ub4dor&3", "ab3d-9xk2", "4111111111111111"],
    );
    assert_all(
        Rarity::Rare,
        &["correct horse battery", "correcthorsebatterystaple", "CorrectHorseBatteryStaple"],
    );
    assert_all(Rarity::Rare, &["4111 1111 1111 1111", "123e4567-e89b-12d3-a456-426614174000", "one\nother"]);
    assert_all(Rarity::Rare, &["https://hooks.example.test/services/T0A1B2C3D/xQ9fLm2ZpR7w"]);
    assert_eq!(Rarity::of(b"\xff\xfe\x00abc"), Rarity::Rare);
}

#[test]
fn generated_values_are_rare() {
    const LOWER: &str = "abcdefghijklmnopqrstuvwxyz";
    let mixed = format!("{LOWER}{}0123456789", LOWER.to_uppercase());
    let mut random = StdRng::seed_from_u64(1);
    for (alphabet, length) in
        [(&*mixed, 16), (&format!("{mixed}+/"), 24), ("0123456789abcdef", 20), (LOWER, 16)]
    {
        for _ in 0..2000 {
            let value =
                Vec::from_iter((0..length).map(|_| *alphabet.as_bytes().choose(&mut random).unwrap()));
            assert_eq!(Rarity::of(&value), Rarity::Rare, "{}", value.escape_ascii());
        }
    }
}

#[test]
fn the_secrets_inside_a_value_are_found() {
    for (value, expected) in [
        ("postgres://shop:s3cr3t@db.test:5432/shop?sslmode=require", &["s3cr3t"][..]),
        ("redis://:p%40ss@db.test", &["p@ss", "p%40ss"]),
        ("amqp://shop:a@b/c#d@db.test/jobs", &["a@b/c#d"]),
        ("https://shop:a?b@db.test", &["a?b"]),
        ("https://shop:one@a.test/?mail=ada@b.test", &["one"]),
        ("shop:s3cr3t@tcp(db.test:3306)/shop", &["s3cr3t"]),
        ("https://9f8e7d6c5b4a3210@errors.test/1", &["9f8e7d6c5b4a3210"]),
        ("jdbc:postgresql://db.test/shop?user=shop&password=s3cr3t&ssl=true", &["s3cr3t"]),
        ("Server=db.test;User Id=shop;Password=s3cr3t;", &["s3cr3t"]),
        ("host=db.test password='two words'", &["two words"]),
        (r#"{"user":"shop","apiKey":"s3cr3t"}"#, &["s3cr3t"]),
        ("postgres://shop:${DB_PASSWORD}@db.test", &[]),
        ("ssh://git@forge.test/shop", &[]),
        ("http://auth:8080/@scope/name", &[]),
        ("mailto:ada@example.test", &[]),
    ] {
        let found = embedded_secrets(value.as_bytes());
        assert_eq!(
            Vec::from_iter(found.iter().map(|one| str::from_utf8(one.expose()).unwrap())),
            expected,
            "{value}"
        );
    }
}

#[test]
fn only_what_is_clearly_a_setting_is_plain() {
    let is_plain = |line: &str| {
        line.split_once('=').is_some_and(|(name, value)| is_plain_setting(name, value.as_bytes()))
    };
    for setting in [
        "PORT=3000",
        "NODE_ENV=development",
        "DB_HOST=localhost",
        "PGUSER=postgres",
        "APP_NAME=My Great Shop App",
        "MAIL_FROM=Shop <noreply@example.test>",
        "S3_BUCKET=acme-shop-uploads-dev",
        "TOKEN_TTL=3600",
        "NEW_CART=true",
        "REDIS_URL=redis://localhost:6379/0",
        "AUTH_URL=https://login.example.test",
        "UPLOADS=./storage/uploads",
        "MAX_UPLOAD_SIZE=10485760",
        "JWT_EXPIRES_IN=7d",
        "TZ=Europe/Berlin",
        "logLevel=verbose",
    ] {
        assert!(is_plain(setting), "{setting}");
    }
    for secret in [
        "DB_PASSWORD=postgres",
        "PGPASSWORD=localhost",
        "ADMIN_PIN=4821",
        "API_KEY_2=true",
        "apiToken=abc",
        "ADMIN=hunter2",
        "DATABASE_URL=postgres://shop:postgres@localhost/shop",
        "SENTRY_DSN=https://9f8e7d6c5b4a3210@errors.test/1",
        "WEBHOOK_URL=https://hooks.example.test/T0A1B2C3D/xQ9fLm2ZpR7w",
        "ACCESS_KEY_ID=AKIA2E0A8F3B244C9986",
        "SECRET_LINK=https://example.test/hidden",
        "DOOR=482193",
        "CERT_FILE=one\nother",
    ] {
        assert!(!is_plain(secret), "{secret}");
    }
}
