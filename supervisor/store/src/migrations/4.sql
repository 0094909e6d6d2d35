-- From this format on, an Agent item's `details` say in which workspaces agents may use it. They are signed, so the
-- warden adds that to older items once it has the data key.

-- The groups of payloads that `audit.max_mb` can drop. `is_open` is 1 while a group's call may still be running.
CREATE TABLE audit_sizes (id {id}, bytes BIGINT NOT NULL, is_open BIGINT NOT NULL);
CREATE INDEX audit_sizes_by_size ON audit_sizes (bytes DESC, id);
CREATE INDEX open_audit_sizes ON audit_sizes (id) WHERE is_open = 1;

-- The short form of a call's large input, which has its command.
CREATE TABLE audit_inputs (id {id}, sealed {bytes} NOT NULL);

-- What the audit holds now does not count until the owner sets `audit.max_mb`.
INSERT INTO counters (name, latest) SELECT 'audit_earlier', id FROM audit ORDER BY id DESC LIMIT 1;
INSERT INTO counters (name, latest) SELECT 'audit_measured', id FROM audit ORDER BY id DESC LIMIT 1;
