//! Stacks a profile's layers: the built-in settings, `default`, its parents from left to right, then itself.

use std::collections::BTreeSet;

use habitat_api::limits::{CALLS_PER_MINUTE, CONVERSATION_IDLE};
use habitat_api::network::Network;
use habitat_api::yaml::{Node, shown};
use habitat_protocol::call::Limits;

use super::layer::{Layer, Layers};
use super::secrets::SecretRules;
use super::tools::ToolRules;
use super::{DEFAULT, Profile, WorkerSettings};

const LONGEST_CHAIN: usize = 32;

/// The profile that `reference` names.
pub fn look_up<'a>(reference: &'a Node, layers: &'a Layers<'a>) -> Result<(&'a str, &'a Layer<'a>), String> {
    let name = reference.text("the name of a profile")?;
    let layer = layers.get(name).ok_or_else(|| {
        reference.error(format_args!(
            "{} is not a profile; expected `default` or one that is defined",
            shown(name)
        ))
    })?;
    Ok((name, layer))
}

pub fn resolve(name: &str, layers: &Layers<'_>) -> Result<Profile, String> {
    let mut lineage = Lineage { layers, chain: Vec::new(), placed: BTreeSet::new(), stack: Vec::new() };
    for root in [DEFAULT, name] {
        if let Some(layer) = layers.get(root) {
            lineage.place(root, layer)?;
        }
        // A parent that `default` shares must still come after `default`.
        lineage.placed.retain(|&placed| placed == DEFAULT);
    }
    let stack = Stack(lineage.stack);
    let built_in = Limits::default();
    Ok(Profile {
        name: name.to_owned(),
        hide: stack.all(|layer| &layer.hide),
        env: stack.last(|layer| &layer.env).unwrap_or_default(),
        pass_env: stack.last(|layer| &layer.pass_env).unwrap_or_default(),
        devices: stack.last(|layer| &layer.devices).unwrap_or_default(),
        has_checkpoints: stack.last(|layer| &layer.checkpoints).unwrap_or(true),
        limits: Limits {
            memory_mb: stack.last(|layer| &layer.memory_mb).map_or(built_in.memory_mb, u64::from),
            processes: stack.last(|layer| &layer.processes).map_or(built_in.processes, u64::from),
            tmp_mb: stack.last(|layer| &layer.tmp_mb).map_or(built_in.tmp_mb, u64::from),
        },
        calls_per_minute: stack.last(|layer| &layer.calls_per_minute).unwrap_or(CALLS_PER_MINUTE),
        idle: (stack.last(|layer| &layer.idle_seconds))
            .map_or(CONVERSATION_IDLE, |seconds| std::time::Duration::from_secs(seconds.into())),
        attach: stack.last(|layer| &layer.attach).unwrap_or_default(),
        worker: WorkerSettings {
            kind: stack.last(|layer| &layer.worker).unwrap_or_default(),
            mode: stack.last(|layer| &layer.mode).unwrap_or_default(),
            max_turns: stack.last(|layer| &layer.max_turns),
            model: stack.last(|layer| &layer.model),
            server: stack.last(|layer| &layer.server),
        },
        tools: ToolRules {
            allowed: stack.last(|layer| &layer.allowed_tools),
            denied: stack.all(|layer| &layer.denied_tools),
        },
        secrets: SecretRules {
            allow: stack.last(|layer| &layer.allow),
            ask: stack.last(|layer| &layer.ask).unwrap_or_default(),
            deny: stack.all(|layer| &layer.deny),
        },
        read: stack.last(|layer| &layer.read).unwrap_or_default(),
        write: stack.last(|layer| &layer.write).unwrap_or_default(),
        host_sockets: stack.last(|layer| &layer.host_sockets).unwrap_or_default(),
        network: Network {
            rules: stack.last(|layer| &layer.hosts).unwrap_or_default(),
            host_ports: stack.last(|layer| &layer.host_ports).unwrap_or_default(),

            publish: stack.last(|layer| &layer.publish).unwrap_or_default(),
            asks: stack.last(|layer| &layer.asks).unwrap_or_default(),
            ..Network::default()
        },
    })
}

struct Lineage<'a> {
    layers: &'a Layers<'a>,
    chain: Vec<&'a str>,
    placed: BTreeSet<&'a str>,
    stack: Vec<&'a Layer<'a>>,
}

impl<'a> Lineage<'a> {
    /// Places each layer once, so that a shared ancestor cannot undo what an earlier parent narrowed.
    fn place(&mut self, name: &'a str, layer: &'a Layer<'a>) -> Result<(), String> {
        if !self.placed.insert(name) {
            return Ok(());
        }
        self.chain.push(name);
        for reference in layer.inherits {
            let (parent_name, parent) = look_up(reference, self.layers)?;
            if self.chain.contains(&parent_name) {
                let problem = format!("{} inherits from itself; break the cycle", shown(parent_name));
                return Err(reference.error(problem));
            }
            if self.chain.len() > LONGEST_CHAIN {
                return Err(reference.expected(format_args!("at most {LONGEST_CHAIN} levels of inheritance")));
            }
            self.place(parent_name, parent)?;
        }
        self.chain.pop();
        self.stack.push(layer);
        Ok(())
    }
}

struct Stack<'a>(Vec<&'a Layer<'a>>);

impl<'a> Stack<'a> {
    /// A setting: the last layer that has it decides.
    fn last<T: Clone + 'a>(&self, key: fn(&'a Layer<'a>) -> &'a Option<T>) -> Option<T> {
        self.0.iter().rev().find_map(|layer| key(layer).clone())
    }

    /// A denial: every layer's counts.
    fn all(&self, key: fn(&'a Layer<'a>) -> &'a Option<Vec<String>>) -> Vec<String> {
        let distinct: BTreeSet<_> = self.0.iter().flat_map(|layer| key(layer).iter().flatten()).collect();
        distinct.into_iter().cloned().collect()
    }
}
