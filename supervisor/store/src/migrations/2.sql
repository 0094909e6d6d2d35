-- `state` is the job with its attempts, and `submitted` what it runs and as whom. Both are sealed, and the other
-- columns only help to find it. `caller_key` is an HMAC of the caller and its idempotency key.
CREATE TABLE jobs (
    id {id},
    status TEXT NOT NULL,
    caller TEXT NOT NULL,
    caller_key TEXT UNIQUE,
    state {bytes} NOT NULL,
    submitted {bytes} NOT NULL
);
CREATE INDEX jobs_by_status ON jobs (status, caller, id);
CREATE INDEX jobs_by_caller ON jobs (caller, id);

-- The index of the audit's filters. A mark is a keyed hash of something like `job 7`.
CREATE TABLE audit_marks (mark BIGINT NOT NULL, record BIGINT NOT NULL, PRIMARY KEY (mark, record));
