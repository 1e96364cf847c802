-- For SQLite and PostgreSQL alike. Times are Unix seconds. Never edit this file: add a migration.

-- One row for each job. docs/history.md describes it, and users may query it.
CREATE TABLE jobs (
    job_id BIGINT NOT NULL,
    host TEXT NOT NULL,
    ended_at BIGINT NOT NULL,
    repository TEXT NOT NULL,
    workflow TEXT NOT NULL,
    name TEXT NOT NULL,
    run_id BIGINT,
    labels TEXT NOT NULL,
    result TEXT NOT NULL,
    cause TEXT NOT NULL,
    detail TEXT NOT NULL,
    rerun TEXT NOT NULL,
    cluster TEXT NOT NULL,
    namespace TEXT NOT NULL,
    scale_set TEXT NOT NULL,
    runner TEXT NOT NULL,
    node TEXT NOT NULL,
    queued_at BIGINT,
    started_at BIGINT,
    wait_seconds BIGINT,
    delivery_seconds BIGINT,
    cap_seconds BIGINT,
    node_seconds BIGINT,
    image_seconds BIGINT,
    seconds BIGINT NOT NULL,
    cpu_millis BIGINT NOT NULL,
    memory_mib BIGINT NOT NULL,
    memory_limit_mib BIGINT,
    runner_memory_mib BIGINT,
    peak_memory_mib BIGINT,
    cpu_seconds BIGINT,
    is_sample BIGINT NOT NULL,
    position BIGINT NOT NULL,
    kind BIGINT NOT NULL,
    PRIMARY KEY (job_id, host)
);
CREATE INDEX jobs_by_position ON jobs (position);
CREATE INDEX jobs_by_kind ON jobs (kind, position);
CREATE INDEX jobs_by_run ON jobs (run_id);

-- The distinct values of the columns that a search looks at. There are far fewer of them than jobs.
CREATE TABLE kinds (
    kind BIGINT PRIMARY KEY,
    namespace TEXT NOT NULL,
    scale_set TEXT NOT NULL,
    result TEXT NOT NULL,
    cause TEXT NOT NULL,
    -- Repository, workflow and job, on a line each and case-folded. SQLite's `lower` knows only ASCII.
    folded_names TEXT NOT NULL,
    last_day BIGINT NOT NULL
);

-- What the jobs that ended in each span of time add up to.
CREATE TABLE tallies (
    grain BIGINT NOT NULL,
    span BIGINT NOT NULL,
    start BIGINT NOT NULL,
    id BIGINT NOT NULL,
    -- Namespace, set, repository and workflow, on a line each.
    names TEXT NOT NULL,
    tally BYTEA NOT NULL,
    PRIMARY KEY (grain, span, start, id)
);

CREATE TABLE peaks (
    start BIGINT NOT NULL,
    id BIGINT NOT NULL,
    -- Those of a tally, and the job's.
    names TEXT NOT NULL,
    requested_mib BIGINT NOT NULL,
    measured_runs BIGINT NOT NULL,
    seconds BIGINT NOT NULL,
    out_of_memory BIGINT NOT NULL,
    peak_mib BIGINT NOT NULL,
    last_ended BIGINT NOT NULL,
    PRIMARY KEY (start, id)
);

-- From the sets' statuses, by the hour. An empty name stands for all sets, or all namespaces.
CREATE TABLE levels (
    scale_set TEXT NOT NULL,
    namespace TEXT NOT NULL,
    start BIGINT NOT NULL,
    cluster TEXT NOT NULL,
    pod_seconds BIGINT NOT NULL,
    cpu_milli_seconds BIGINT NOT NULL,
    memory_mib_seconds BIGINT NOT NULL,
    busy BIGINT NOT NULL,
    cap BIGINT NOT NULL,
    PRIMARY KEY (scale_set, namespace, start, cluster)
);

-- Each set's running totals of idle time, as far as they are in `levels`.
CREATE TABLE idle_totals (
    uid TEXT PRIMARY KEY,
    counted_until BIGINT NOT NULL,
    pod_seconds BIGINT NOT NULL,
    cpu_milli_seconds BIGINT NOT NULL,
    memory_mib_seconds BIGINT NOT NULL
);

-- The times of which every job is here. What lies between them is a gap.
CREATE TABLE coverage (
    cluster TEXT NOT NULL,
    namespace TEXT NOT NULL,
    since BIGINT NOT NULL,
    until BIGINT NOT NULL,
    PRIMARY KEY (cluster, namespace, since)
);

-- Every write starts by changing this row, so clusters that share the database take turns.
CREATE TABLE writes (count BIGINT NOT NULL);
INSERT INTO writes VALUES (0);
