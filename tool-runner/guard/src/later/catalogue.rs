//! The files that run later, other than git's settings and hooks, and which of their content is harmless.

use std::path::Path;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::pattern::{NameSet, matches_any, matches_end, name_of};

/// Why a file is guarded. Held-back changes store it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Role {
    BareHead,
    GitFile,
    CommonDir,
    GitConfig,
    Hook,
    Shell,
    Agent,
    Editor,
    Link,
}

pub struct Rule {
    pub role: Role,
    pub reason: &'static str,
    /// Separated by white space. Each applies at any depth.
    pub paths: &'static str,
    pub harmless: Harmless,
}

/// Keys are joined by dots, and `*` stands for any text.
pub enum Harmless {
    Nothing,
    /// The keys in `any`. Those in `plain` too, if the value is a number, a switch or a word, and no word of the key
    /// suggests a program or a permission.
    Json {
        any: &'static str,
        plain: &'static str,
    },
    Toml {
        any: &'static str,
        plain: &'static str,
    },
    /// JSON, unless it has a key of this name at any depth.
    JsonWithout(&'static str),
    /// Markdown whose front matter has only these keys.
    FrontMatter(&'static str),
    /// Every line but those that match.
    LinesBut(&'static str),
}

const AGENT: &str = "an agent runs what these settings name";
const EDITOR: &str = "an editor runs what these settings name";
const fn json(any: &'static str) -> Harmless {
    Harmless::Json { any, plain: "" }
}

#[rustfmt::skip]
pub const RULES: &[Rule] = &[
    Rule { role: Role::Shell, reason: "direnv runs this file", paths: ".envrc .envrc.local", harmless: Harmless::Nothing },
    Rule {
        role: Role::Shell, reason: "mise runs what these settings name",
        paths: "mise.toml mise.*.toml .mise.toml .mise.*.toml .rtx.toml mise/config*.toml mise/conf.d/*.toml .mise/config*.toml
                .mise/conf.d/*.toml .config/mise*.toml .config/mise/*.toml .config/mise/conf.d/*.toml",
        harmless: Harmless::Toml { any: "min_version tasks", plain: "tools.*" },
    },
    Rule {
        role: Role::Hook, reason: "a manager of git hooks runs what these settings name",
        paths: "lefthook*.y*ml lefthook*.toml lefthook*.json* .lefthook*.y*ml .lefthook*.toml .lefthook*.json* .config/lefthook*
                .lefthook/*/* .lefthook-local/*/* .pre-commit-config.y*ml",
        harmless: Harmless::Nothing,
    },

    Rule {
        role: Role::Agent, reason: AGENT,
        paths: ".mcp.json .claude/settings.json .claude/settings.local.json .codex/hooks.json .cursor/mcp.json .cursor/hooks.json
                .cursor/cli.json .cursor/permissions.json .cursor/sandbox.json .cursor/environment.json .cursor/worktrees.json
                .gemini/settings.json .github/hooks/**/*.json .github/mcp.json .kiro/settings/mcp.json .roo/mcp.json
                .windsurf/hooks.json opencode.json opencode.jsonc .opencode/opencode.json .opencode/opencode.jsonc
                .opencode/package.json .claude/skills/*/.claude-plugin/plugin.json .claude/skills/*/hooks/hooks.json",
        harmless: json("$schema version model small_model theme language outputStyle attribution includeCoAuthoredBy
                        includeGitInstructions cleanupPeriodDays alwaysThinkingEnabled effortLevel respectGitignore
                        spinnerTipsEnabled keybinds contextFileName context.fileName"),
    },
    Rule {
        role: Role::Agent, reason: AGENT, paths: ".codex/config.toml",
        harmless: Harmless::Toml { any: "model model_reasoning_* model_verbosity personality project_doc_* tui", plain: "" },
    },
    Rule {
        role: Role::Agent, reason: "an agent loads this file as code or as rules",
        paths: ".opencode/plugin/**/*.*s .opencode/plugins/**/*.*s .opencode/tool/*.*s .opencode/tools/*.*s .codex/rules/*.rules",
        harmless: Harmless::Nothing,
    },
    Rule {
        role: Role::Agent, reason: "its front matter can give an agent hooks, servers or permissions",
        paths: ".claude/agents/**/*.md .claude/commands/**/*.md .claude/skills/**/SKILL.md .github/agents/*.md",
        harmless: Harmless::FrontMatter(
            "name description when_to_use model effort color tools disallowedTools disallowed-tools allowed-tools skills maxTurns
             memory background isolation argument-hint arguments disable-model-invocation user-invocable context agent paths
             version license compatibility metadata author tags title category handoffs target"),
    },

    Rule { role: Role::Editor, reason: EDITOR, paths: ".vscode/mcp.json", harmless: json("$schema") },
    Rule {
        role: Role::Editor, reason: "an editor runs such a task when it opens the folder",
        paths: ".vscode/tasks.json", harmless: Harmless::JsonWithout("runOn"),
    },
    Rule { role: Role::Editor, reason: EDITOR, paths: ".zed/tasks.json", harmless: Harmless::JsonWithout("hooks") },
    Rule {
        role: Role::Editor, reason: EDITOR, paths: ".vscode/settings.json .zed/settings.json",
        harmless: Harmless::Json {
            any: "editor diffEditor files search explorer breadcrumbs workbench.colorCustomizations workbench.colorTheme
                  workbench.editor.customLabels window.title cSpell.words cSpell.ignoreWords cSpell.ignorePaths cSpell.language
                  python.analysis emmet peacock todo-tree git.branchProtection git.ignoredRepositories markdownlint.config eslint.validate
                  eslint.probe eslint.rules.customizations typescript.preferences javascript.preferences js/ts.preferences
                  tailwindCSS.classAttributes tailwindCSS.classFunctions tailwindCSS.experimental.classRegex
                  file_types file_scan_exclusions",
            plain: "*",
        },
    },
    Rule {
        role: Role::Editor, reason: "a dev container with these settings can reach your machine",
        paths: ".devcontainer.json .devcontainer/devcontainer.json .devcontainer/*/devcontainer.json",
        harmless: json("$schema name image build.dockerfile build.context build.args build.target forwardPorts portsAttributes
                        otherPortsAttributes customizations extensions settings remoteUser containerUser workspaceFolder
                        hostRequirements waitFor shutdownAction service onCreateCommand updateContentCommand post*Command"),
    },

    // These two apply in git folders.
    Rule {
        role: Role::Hook, reason: "git runs this command when the rebase goes on",
        paths: "rebase-merge/git-rebase-todo", harmless: Harmless::LinesBut("x exec*"),
    },
    Rule {
        role: Role::Hook, reason: "git runs the merge strategy that this names",
        paths: "rebase-merge/strategy sequencer/opts", harmless: Harmless::LinesBut("*/*"),
    },
];
const GIT_FOLDER_RULES: usize = 2;

/// A place in [`RULES`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RuleId(usize);

impl RuleId {
    pub fn rule(self) -> &'static Rule {
        &RULES[self.0]
    }

    /// By the path alone, without following links.
    pub fn of(path: &Path) -> Option<Self> {
        static ALL: LazyLock<Vec<(RuleId, &str)>> =
            LazyLock::new(|| patterns(false).chain(patterns(true)).collect());
        ALL.iter().find(|(_, pattern)| matches_end(pattern, path)).map(|(id, _)| *id)
    }
}

impl Rule {
    /// Whether the file is settings, in which a token may stand.
    pub fn may_hold_secrets(&self) -> bool {
        matches!(self.harmless, Harmless::Json { .. } | Harmless::Toml { .. } | Harmless::JsonWithout(_))
    }

    pub fn is_markdown(&self) -> bool {
        matches!(self.harmless, Harmless::FrontMatter(_))
    }
}

impl Role {
    pub fn reason(self) -> &'static str {
        match self {
            Self::BareHead => "it makes git take settings and hooks from this folder",
            Self::GitFile | Self::CommonDir => "it makes git take settings and hooks from another folder",
            Self::GitConfig => "these git settings can run a program or redirect a push",
            Self::Hook => "git runs this hook",
            Self::Shell => "a shell runs this file",
            Self::Agent => AGENT,
            Self::Editor => EDITOR,
            Self::Link => "this link redirects files that run later",
        }
    }
}

/// The patterns that apply in git folders, or those that apply outside.
pub fn patterns(in_git_folder: bool) -> impl Iterator<Item = (RuleId, &'static str)> {
    let rules = RULES.iter().enumerate();
    let chosen = rules.filter(move |(place, _)| in_git_folder == (place + GIT_FOLDER_RULES >= RULES.len()));
    chosen
        .flat_map(|(place, rule)| rule.paths.split_ascii_whitespace().map(move |path| (RuleId(place), path)))
}

/// The first name of a pattern, and the rest.
pub fn split(pattern: &'static str) -> (&'static str, &'static str) {
    pattern.split_once('/').unwrap_or((pattern, ""))
}

/// Whether a search for files that run later starts at a file or folder of this name.
pub fn is_anchor(name: &[u8]) -> bool {
    static FIRST_NAMES: LazyLock<NameSet> = LazyLock::new(|| {
        NameSet::of(patterns(false).map(|(_, pattern)| split(pattern).0).chain([".git", "HEAD"]))
    });
    FIRST_NAMES.contains(name)
}

/// Whether a pattern ends in this name. One that takes any name, or any script, does not count.
pub fn is_last_name(name: &[u8]) -> bool {
    static LAST_NAMES: LazyLock<NameSet> = LazyLock::new(|| {
        let last = patterns(false).filter_map(|(_, pattern)| pattern.rsplit('/').next());
        NameSet::of(last.filter(|name| !matches!(*name, "*" | "*.*s")).chain(["config.worktree"]))
    });
    LAST_NAMES.contains(name)
}

/// Projects link one folder of skills into the places of several agents. What such a link leads to is guarded too.
pub fn may_be_a_link(path: &Path) -> bool {
    [".claude/skills/**", ".claude/agents/**", ".claude/commands/**"]
        .iter()
        .any(|pattern| matches_end(pattern, path))
}

/// Whether this is the usual place of git's settings or of a hook, for a path in a git folder.
pub fn is_config_or_hook(path: &Path) -> bool {
    let is_ref = path.iter().any(|name| name == "refs");
    let is_hook =
        path.parent().is_some_and(|folder| folder.ends_with("hooks")) && !name_of(path).ends_with(b".sample");
    !is_ref && (is_hook || matches_any("config config.worktree", name_of(path)))
}
