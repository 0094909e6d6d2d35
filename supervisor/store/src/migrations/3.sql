-- Several services can share a store. Each has a number, and the first has 0.

-- Each service has a chain of its own. The ids are common to all, and have no gaps.
ALTER TABLE audit ADD COLUMN service BIGINT NOT NULL DEFAULT 0;
CREATE INDEX audit_by_service ON audit (service, id);

-- `service` has claimed the job or runs it. A write counts only on top of the `revision` that it has read.
ALTER TABLE jobs ADD COLUMN service BIGINT;
ALTER TABLE jobs ADD COLUMN revision BIGINT NOT NULL DEFAULT 0;

-- `beat` changes with each renewal. `started_after` is the audit's newest id when the service started.
CREATE TABLE leases (service {id}, beat BIGINT NOT NULL, span_ms BIGINT NOT NULL, started_after BIGINT NOT NULL);

-- While other services run, a baseline outlasts its calls, and `ended` is the audit's newest id at their end.
CREATE TABLE earlier_baselines AS SELECT * FROM baselines;
DROP TABLE baselines;
CREATE TABLE baselines (
    workspace TEXT NOT NULL,
    service BIGINT NOT NULL,
    call_id BIGINT NOT NULL,
    ended BIGINT,
    sealed {bytes} NOT NULL,
    PRIMARY KEY (workspace, service)
);
INSERT INTO baselines (workspace, service, call_id, sealed) SELECT workspace, 0, call_id, sealed FROM earlier_baselines;
DROP TABLE earlier_baselines;
