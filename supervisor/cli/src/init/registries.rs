//! The settings of package managers: their registries, and the logins for those.

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::formats::{self, Setting, assignments, basic_pair, members, python_ini, tables};
use super::found::{Address, Found, Purpose, Serves, host_of_remote};
use super::logins;

const NPM: &str = "https://registry.npmjs.org/";

pub fn npmrc(text: &str, found: &mut Found) -> anyhow::Result<()> {
    let settings = assignments(text);
    let value = |name: &str| {
        settings.iter().rfind(|one| one.name.eq_ignore_ascii_case(name)).map(|one| one.value.as_str())
    };
    let registries = settings.iter().filter(|one| one.name == "registry" || one.name.ends_with(":registry"));
    let registries = Vec::from_iter(registries.filter_map(|Setting { name, .. }| {
        found.add_registry("npm", value(name)?, (name == "registry").then_some("npm"))
    }));
    found.authorities.extend(value("cafile").map(Into::into));
    for Setting { name, .. } in &settings {
        // `//HOST/PATH/:KEY`, or in old files the key alone, for the default registry.
        let (place, key) = name.rsplit_once(':').unwrap_or(("", name));
        let has_no_tls = |registry: &Address| {
            !registry.is_tls && place.split('/').nth(2) == registry.url.split('/').nth(2)
        };
        let url = match place {
            "" => value("registry").unwrap_or(NPM).to_owned(),
            _ if registries.iter().any(has_no_tls) => format!("http:{place}"),
            _ => format!("https:{place}"),
        };
        let beside = |key: &str| value(format!("{place}:{key}").trim_start_matches(':'));
        let (written, decode) = (value(name).unwrap_or_default(), |text: &str| {
            String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok()
        });
        let key = key.to_ascii_lowercase();
        if !["_authtoken", "_auth", "_password"].contains(&key.as_str()) {
            continue;
        }
        let Some((secret, variable)) = expanded(written, found) else { continue };
        let login = match key.as_str() {
            "_auth" => basic_pair(&secret).map(|(user, password)| (Some(user), password)),
            "_password" => beside("username")
                .zip(decode(&secret))
                .map(|(user, password)| (Some(user.to_owned()), password)),
            _ => Some((None, secret)),
        };
        match login.zip(Address::parse(&url)) {
            Some(((user, secret), address)) => {
                found.add_host(address.endpoint.clone(), Serves::Packages, Some(address.origin()));
                if let Some(login) = found.add_login("npm", Purpose::Packages, &url, user.as_deref(), &secret)
                {
                    login.variable = variable.filter(|_| user.is_none());
                }
            }
            None => found.note(format_args!(
                "one `{key}` is left out: it needs a registry's address, Base64, or a `username` beside it"
            )),
        }
    }
    Ok(())
}

/// A value, or that of the variable that it refers to, with that variable's name. `None` if it is empty.
fn expanded(written: &str, found: &mut Found) -> Option<(String, Option<String>)> {
    let Some(reference) = written.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')) else {
        return (!written.is_empty()).then(|| (written.to_owned(), None));
    };
    let name = reference.split(['?', ':', '-']).next().unwrap_or(reference);
    let value = std::env::var(name).ok().filter(|value| !value.is_empty());
    if value.is_none() {
        found.note(format_args!(
            "it takes a token from ${name:.50}, which is not set; set it and run this again"
        ));
    }
    Some((value?, Some(name.to_owned())))
}

pub fn yarn(text: &str, found: &mut Found) -> anyhow::Result<()> {
    let settings = formats::yaml(text)?;
    let server = |section: &Value| section["npmRegistryServer"].as_str().map(str::to_owned);
    let scopes =
        members(&settings["npmScopes"]).map(|(_, scope)| (server(scope).or(server(&settings)), scope));
    let named = members(&settings["npmRegistries"]).map(|(url, own)| {
        (Some(url.strip_prefix("//").map_or(url.clone(), |rest| format!("https://{rest}"))), own)
    });
    for (url, section) in [(server(&settings), &settings)].into_iter().chain(scopes).chain(named) {
        let [token, pair] = ["npmAuthToken", "npmAuthIdent"]
            .map(|key| expanded(section[key].as_str().unwrap_or_default(), found));
        let Some(url) = url.or(token.as_ref().map(|_| "https://registry.yarnpkg.com/".to_owned())) else {
            continue;
        };
        found.add_registry("npm", &url, None);
        if let Some((token, variable)) = token {
            found
                .add_login("npm", Purpose::Packages, &url, None, &token)
                .into_iter()
                .for_each(|login| login.variable.clone_from(&variable));
        } else if let Some((pair, _)) = pair {
            let plain = pair.split_once(':').map(|(user, password)| (user.to_owned(), password.to_owned()));
            let (user, password) =
                plain.or_else(|| basic_pair(&pair)).context("an `npmAuthIdent` is not `user:password`")?;
            found.add_login("npm", Purpose::Packages, &url, Some(&user), &password);
        }
    }
    Ok(())
}

pub fn pip(text: &str, found: &mut Found) -> anyhow::Result<()> {
    for Setting { name, value, .. } in python_ini(text) {
        match name.to_ascii_lowercase().replace('_', "-").as_str() {
            "index-url" => drop(found.add_registry("pip", &value, Some("Python"))),
            "extra-index-url" | "find-links" => {
                value.split_whitespace().for_each(|url| drop(found.add_registry("pip", url, None)))
            }
            "cert" => found.authorities.push(value.into()),
            _ => {}
        }
    }
    Ok(())
}

pub fn uv(text: &str, found: &mut Found) -> anyhow::Result<()> {
    let settings = formats::toml(text)?;
    let list = |key: &str| Vec::from_iter((0..).map_while(|index: usize| settings.get(key)?.get(index)));
    for index in list("index") {
        let is_default = index.get("default").and_then(toml_edit::Item::as_bool) == Some(true);
        found.add_registry(
            "pip",
            index.get("url").and_then(|url| url.as_str()).unwrap_or_default(),
            is_default.then_some("Python"),
        );
    }
    for url in
        settings.get("index-url").into_iter().chain(list("extra-index-url")).filter_map(|url| url.as_str())
    {
        found.add_registry("pip", url, None);
    }
    Ok(())
}

pub fn cargo(text: &str, found: &mut Found) -> anyhow::Result<()> {
    let settings = formats::toml(text)?;
    for (name, registry) in tables(settings.get("registries")) {
        let index = registry.get("index").and_then(|index| index.as_str()).unwrap_or_default();
        match Some(index)
            .filter(|index| index.starts_with("sparse+"))
            .and_then(|index| found.add_registry("cargo", index, None))
        {
            Some(address) => found.cargo_registries.push((name.to_owned(), address.origin())),
            None => {
                host_of_remote(index).into_iter().for_each(|host| found.add_host(host, Serves::Git, None))
            }
        }
    }
    for (_, source) in tables(settings.get("source")) {
        found.add_registry(
            "cargo",
            source.get("registry").and_then(|url| url.as_str()).unwrap_or_default(),
            None,
        );
    }
    let is_replaced = tables(settings.get("source"))
        .any(|(name, source)| name == "crates-io" && source.get("replace-with").is_some());
    found.replaced.extend(is_replaced.then_some("Rust"));
    found
        .authorities
        .extend(settings.get("http").and_then(|http| http.get("cainfo")?.as_str()).map(Into::into));
    logins::cargo(text, found)
}

pub fn go(text: &str, found: &mut Found) -> anyhow::Result<()> {
    for Setting { value, .. } in assignments(text).iter().filter(|one| one.name == "GOPROXY") {
        value.split([',', '|']).for_each(|url| drop(found.add_registry("go", url, Some("Go"))));
    }
    Ok(())
}

pub fn maven(text: &str, found: &mut Found) -> anyhow::Result<()> {
    let settings = roxmltree::Document::parse(text.trim_start()).ok().context("it is not XML")?;
    let named = |names: &'static [&str]| {
        settings.descendants().filter(move |node| names.contains(&node.tag_name().name()))
    };
    let child = |node: roxmltree::Node<'_, '_>, name: &str| {
        let text =
            node.children().find(|child| child.tag_name().name() == name).and_then(|child| child.text());
        text.unwrap_or_default().trim().to_owned()
    };
    for repository in named(&["mirror", "repository", "pluginRepository"]) {
        let replaces = ["*", "central", "external:*"]
            .contains(&child(repository, "mirrorOf").as_str())
            .then_some("Java");
        let Some(address) = found.add_registry("maven", &child(repository, "url"), replaces) else {
            continue;
        };
        let Some(server) = named(&["server"]).find(|server| child(*server, "id") == child(repository, "id"))
        else {
            continue;
        };
        match child(server, "password") {
            password if password.starts_with(['{', '$']) => found.note(format_args!(
                "its password for {} is encrypted or a variable, so it is left out",
                address.endpoint
            )),
            password => drop(found.add_login(
                "maven",
                Purpose::Packages,
                &address.url,
                Some(&child(server, "username")),
                &password,
            )),
        }
    }
    Ok(())
}
