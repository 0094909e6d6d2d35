//! The files that hold only logins.

use anyhow::{Context, ensure};
use habitat_api::item::{Preset, is_aws_key_id};
use habitat_api::network::{Endpoint, HTTPS_PORT};
use habitat_api::secret::Secret;

use super::formats::{self, Setting, assignments, basic_pair, members, python_ini, tables};
use super::found::{Address, Found, Login, Purpose};

fn hosts_of(preset: &str) -> Vec<Endpoint> {
    Preset::named(preset).map(Preset::hosts).unwrap_or_default()
}

pub fn git_settings(text: &str, found: &mut Found) -> anyhow::Result<()> {
    for Setting { section, name, value } in assignments(text) {
        match (section.split(' ').next().unwrap_or_default().to_ascii_lowercase().as_str(), name.to_ascii_lowercase().as_str()) {
            ("http", "sslcainfo") => found.authorities.push(value.into()),
            ("credential", "helper") if !value.is_empty() && !value.starts_with("store") && !value.contains("gh auth") => found.note(
                "git keeps its logins with a helper, which is not asked; add one with `anima vault add NAME --host HOST`, and \
                 then run `anima allow --item NAME --attach`",
            ),
            _ => {}
        }
    }
    Ok(())
}

pub fn git(text: &str, found: &mut Found) -> anyhow::Result<()> {
    for (index, line) in text
        .lines()
        .enumerate()
        .filter(|(_, line)| !line.trim().is_empty() && !line.trim_start().starts_with('#'))
    {
        match Address::parse(line).and_then(|address| Some((address.login.clone()?, address))) {
            Some(((user, password), address)) => {
                // A token may stand in the user's place, before no password or GitHub's fixed one.
                let password =
                    password.filter(|password| !["", "x-oauth-basic"].contains(&password.as_str()));
                let (user, password) =
                    password.map_or(("x-access-token".to_owned(), user.clone()), |password| (user, password));
                found.add_login("git", Purpose::Git, &address.url, Some(&user), &password);
            }
            None => found.note(format_args!(
                "line {} is left out, since it is not an http or https URL with a login",
                index + 1
            )),
        }
    }
    Ok(())
}

pub fn gh(text: &str, found: &mut Found) -> anyhow::Result<()> {
    for (name, account) in members(&formats::yaml(text)?) {
        let host = Endpoint::parse(name, HTTPS_PORT)
            .ok()
            .filter(|host| !host.is_wildcard())
            .context("a host's name is not understood")?;
        let of_user = &account["users"][account["user"].as_str().unwrap_or_default()];
        let Some(token) = account["oauth_token"]
            .as_str()
            .or(of_user["oauth_token"].as_str())
            .filter(|token| token.len() >= 6)
        else {
            found.note(format_args!(
                "gh keeps its token for {host} in your keyring; run `gh auth token | anima vault add github --preset github`, and \
                 then `anima allow --item github --attach`"
            ));
            continue;
        };
        let (hosts, variable) = match host.host == "github.com" {
            true => (hosts_of("github"), "GH_TOKEN"),
            false => (vec![host.clone()], "GH_ENTERPRISE_TOKEN"),
        };
        let (place, value, variable) = (host.to_string(), Secret::new(token), Some(variable.to_owned()));
        found.push(Login {
            tool: "gh",
            place,
            purpose: Purpose::Git,
            value,
            hosts,
            variable,
            ..Login::default()
        });
    }
    Ok(())
}

pub fn netrc(text: &str, found: &mut Found) -> anyhow::Result<()> {
    // A macro ends at an empty line.
    let paragraphs = text.split("\n\n").map(|paragraph| paragraph.split("macdef").next().unwrap_or_default());
    let lines = paragraphs.flat_map(str::lines).filter(|line| !line.trim_start().starts_with('#'));
    let mut words = lines.flat_map(netrc_words);
    let mut machines: Vec<[Option<String>; 3]> = Vec::new();
    while let Some(word) = words.next() {
        match (word.to_ascii_lowercase().as_str(), machines.last_mut()) {
            ("machine", _) => machines.push([words.next(), None, None]),
            ("default", _) => machines.push([None, None, None]),
            ("login" | "user", Some(machine)) => machine[1] = words.next(),
            ("password", Some(machine)) => machine[2] = words.next(),
            ("account" | "port" | "protocol", _) => drop(words.next()),
            _ => anyhow::bail!(
                "it has a word where `machine`, `login` or `password` should be; quote a value that has spaces"
            ),
        }
    }
    for [name, user, password] in machines {
        let Some(name) = name else {
            found.note("its `default` login is left out, since it names no host");
            continue;
        };
        // It names no port, so that of a registry at the same host counts.
        let known = found
            .hosts
            .iter()
            .find(|host| host.endpoint.host.eq_ignore_ascii_case(&name))
            .and_then(|host| host.url.clone());
        let url = known.unwrap_or_else(|| format!("https://{name}/"));
        ensure!(Address::parse(&url).is_some(), "a machine's name is not a host's");
        found.add_login(
            "netrc",
            Purpose::Unknown,
            &url,
            Some(&user.unwrap_or_default()),
            &password.unwrap_or_default(),
        );
    }
    Ok(())
}

fn netrc_words(line: &str) -> Vec<String> {
    let (mut words, mut letters) = (Vec::new(), line.trim().chars().peekable());
    while let Some(first) = letters.find(|letter| !letter.is_whitespace()) {
        let is_value = words.last().is_some_and(|last| last == "password");
        if first == '#' && !is_value {
            break;
        }
        let mut word = String::from_iter((first != '"').then_some(first));
        while let Some(letter) = letters
            .next()
            .filter(|letter| if first == '"' { *letter != '"' } else { !letter.is_whitespace() })
        {
            word.extend(if letter == '\\' && first == '"' { letters.next() } else { Some(letter) });
        }
        words.push(word);
    }
    words
}

pub fn pypirc(text: &str, found: &mut Found) -> anyhow::Result<()> {
    let settings = python_ini(text);
    for Setting { section, value: password, .. } in
        settings.iter().filter(|one| one.name.eq_ignore_ascii_case("password"))
    {
        let usual = if section == "testpypi" {
            "https://test.pypi.org/legacy/"
        } else {
            "https://upload.pypi.org/legacy/"
        };
        let url = value_in(&settings, section, "repository")
            .or(["pypi", "testpypi", "server-login"].contains(&section.as_str()).then_some(usual));
        let Some(url) = url.filter(|url| Address::parse(url).is_some()) else {
            found.note(format_args!("[{section:.50}] is left out, since it has no `repository` URL"));
            continue;
        };
        if let Some(login) =
            found.add_login("twine", Purpose::Other, url, value_in(&settings, section, "username"), password)
        {
            login.variable = Some("TWINE_PASSWORD".to_owned());
        }
    }
    Ok(())
}

fn value_in<'a>(settings: &'a [Setting], section: &str, name: &str) -> Option<&'a str> {
    settings
        .iter()
        .find(|one| one.section == section && one.name.eq_ignore_ascii_case(name))
        .map(|one| one.value.as_str())
}

pub fn cargo(text: &str, found: &mut Found) -> anyhow::Result<()> {
    let settings = formats::toml(text)?;
    for (name, registry) in
        settings.get("registry").map(|own| ("", own)).into_iter().chain(tables(settings.get("registries")))
    {
        let Some(token) = registry.get("token").and_then(|token| token.as_str()) else { continue };
        let url = found.cargo_registries.iter().find(|(known, _)| known == name).map(|(_, url)| url.clone());
        let (purpose, url, variable) = match url {
            _ if name.is_empty() => {
                (Purpose::Other, "https://crates.io/".to_owned(), "CARGO_REGISTRY_TOKEN".to_owned())
            }
            Some(url) => (
                Purpose::Packages,
                url,
                format!("CARGO_REGISTRIES_{}_TOKEN", name.to_ascii_uppercase().replace('-', "_")),
            ),
            None => {
                found.note(format_args!("the token for {name:.50} is left out, since cargo's settings give no sparse index of that name"));
                continue;
            }
        };
        if let Some(login) = found.add_login("cargo", purpose, &url, None, token) {
            (login.variable, login.has_no_scheme) = (Some(variable), true);
        }
    }
    Ok(())
}

pub fn aws(text: &str, found: &mut Found) -> anyhow::Result<()> {
    let settings = python_ini(text);
    for Setting { section, value, .. } in
        settings.iter().filter(|one| one.name.eq_ignore_ascii_case("aws_secret_access_key"))
    {
        let place = section.trim_start_matches("profile ").trim().to_owned();
        if value_in(&settings, section, "aws_session_token").is_some() {
            found.note(format_args!("the keys of {place:.50} are left out, since they are temporary"));
        } else if !value.is_empty() {
            let username = value_in(&settings, section, "aws_access_key_id").map(str::to_owned);
            let (value, variable) = (Secret::new(value.as_str()), Some("AWS_SECRET_ACCESS_KEY".to_owned()));
            // Another store's key names no host here, and so stays injected.
            let is_amazons = username.as_deref().is_some_and(is_aws_key_id) && value.expose().len() == 40;
            let hosts = if is_amazons { hosts_of("aws") } else { Vec::new() };
            found.push(Login { tool: "aws", place, username, value, variable, hosts, ..Login::default() });
        }
    }
    Ok(())
}

pub fn docker(text: &str, found: &mut Found) -> anyhow::Result<()> {
    for (server, entry) in members(&formats::json(text)?["auths"]) {
        let host = server.split("://").last().and_then(|rest| rest.split('/').next()).unwrap_or_default();
        // Docker Hub takes a password only at its token service.
        let host = if host.ends_with("docker.io") { "auth.docker.io" } else { host };
        match entry["auth"].as_str().and_then(basic_pair) {
            Some((user, password)) => {
                let url = format!("https://{host}/");
                let login = found.add_login("docker", Purpose::Other, &url, Some(&user), &password);
                // The token that it issues is brokered too, and is for the registry.
                if let Some(login) = login.filter(|_| host == "auth.docker.io") {
                    login.hosts.push(Endpoint { host: "registry-1.docker.io".to_owned(), port: HTTPS_PORT });
                }
            }
            None => {
                found.note(format_args!("its login for {host:.100} is left out, since a helper keeps it"))
            }
        }
    }
    Ok(())
}
