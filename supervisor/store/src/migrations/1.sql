CREATE TABLE counters (name TEXT PRIMARY KEY, latest BIGINT NOT NULL);

-- Each is wrapped under the machine key.
CREATE TABLE keys (name TEXT PRIMARY KEY, wrapped {bytes} NOT NULL);

-- `mac` signs what a token may do, and is emptied when it is revoked.
CREATE TABLE tokens (
    id {id},
    subject_id BIGINT NOT NULL,
    name TEXT NOT NULL,
    prefix TEXT NOT NULL UNIQUE,
    hash {bytes} NOT NULL,
    scopes TEXT NOT NULL,
    profiles TEXT NOT NULL,
    context TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT,
    last_used_at BIGINT,
    revoked_at BIGINT,
    mac {bytes} NOT NULL
);

-- `details` is the item's metadata as JSON, and `mac` signs it. `library`, `title`, `words` and `item_tags` only
-- help to find it.
CREATE TABLE items (
    id {id},
    version BIGINT NOT NULL,
    library TEXT NOT NULL,
    title TEXT NOT NULL,
    words TEXT NOT NULL,
    details TEXT NOT NULL,
    mac {bytes} NOT NULL,
    dek_wrapped {bytes} NOT NULL,
    secrets_enc {bytes} NOT NULL
);
CREATE INDEX items_by_title ON items (title);
CREATE INDEX agent_items ON items (id) WHERE library = 'agent';
CREATE TABLE item_tags (tag TEXT NOT NULL, item_id BIGINT NOT NULL, PRIMARY KEY (tag, item_id));
CREATE INDEX item_tags_by_item ON item_tags (item_id);

-- Earlier versions of items. `changed` names what the next version changed.
CREATE TABLE revisions (
    id BIGINT NOT NULL,
    version BIGINT NOT NULL,
    library TEXT NOT NULL,
    title TEXT NOT NULL,
    captured_at BIGINT NOT NULL,
    changed TEXT NOT NULL,
    details TEXT NOT NULL,
    mac {bytes} NOT NULL,
    dek_wrapped {bytes} NOT NULL,
    secrets_enc {bytes} NOT NULL,
    PRIMARY KEY (id, version)
);
CREATE INDEX revisions_by_title ON revisions (title);

-- One row at most: the master password's salt, costs and verifier.
CREATE TABLE master (id {id}, config TEXT NOT NULL);

CREATE TABLE settings (section TEXT PRIMARY KEY, sealed {bytes} NOT NULL);

-- What has been injected in a workspace, and so stays masked there.
CREATE TABLE injections (
    workspace TEXT NOT NULL,
    item_id BIGINT NOT NULL,
    version BIGINT NOT NULL,
    field TEXT NOT NULL,
    PRIMARY KEY (workspace, item_id, version, field)
);

-- Only ever appended to. A call's output and its end are entries whose parent is its start.
CREATE TABLE audit (
    id {id},
    at BIGINT NOT NULL,
    kind TEXT NOT NULL,
    parent BIGINT,
    principal TEXT NOT NULL,
    workspace TEXT,
    conversation TEXT,
    facts TEXT NOT NULL,
    mac {bytes} NOT NULL,
    payload {bytes}
);
CREATE INDEX audit_by_parent ON audit (parent, id);
CREATE INDEX audit_by_principal ON audit (principal, id) WHERE parent IS NULL;

-- The kind is `path`, `host` or `item`. `mac` signs the row.
CREATE TABLE grants (
    workspace TEXT NOT NULL,
    kind TEXT NOT NULL,
    target TEXT NOT NULL,
    writable BIGINT NOT NULL,
    mac {bytes} NOT NULL,
    PRIMARY KEY (workspace, kind, target)
);

-- The files that run later as they were, for each workspace in which a call is open.
CREATE TABLE baselines (workspace TEXT PRIMARY KEY, call_id BIGINT NOT NULL, sealed {bytes} NOT NULL);

-- Content of such files that may pass.
CREATE TABLE known_content (
    workspace TEXT NOT NULL,
    digest {bytes} NOT NULL,
    learned_at BIGINT NOT NULL,
    PRIMARY KEY (workspace, digest)
);

-- Changes to such files that wait for the owner. They and the requests share the counter `approvals`.
CREATE TABLE held_back (
    id {id},
    created_at BIGINT NOT NULL,
    call_id BIGINT NOT NULL,
    fingerprint {bytes} NOT NULL,
    sealed {bytes} NOT NULL
);
CREATE INDEX held_back_by_fingerprint ON held_back (fingerprint);

-- What callers have asked the owner for. The answer is sealed too, so that no edit turns a no into a yes.
CREATE TABLE requests (id {id}, sealed {bytes} NOT NULL);
