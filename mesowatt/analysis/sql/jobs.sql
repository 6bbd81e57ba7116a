-- table tasks: one row for each task
SELECT l.task, l.job, l.kind, l.host, l.units, l.submit, s.at AS start, e.at AS "end",
    coalesce(e.state, if(s.at IS NULL, 'staging', unended())) AS state,
    l.framework, l.attempt, l.t AS launched, e.t AS released, l.cpus, l.mem,
    round(coalesce(list_sum(l.gpu_shares), 0), 3) AS gpus, l.watts, l.demand,
    l.gpu_shares, l.cores, l.shape, l.label, e.exit_status, e.reason, l.seq
FROM task_launched l
LEFT JOIN task_started s USING (task)
LEFT JOIN task_ended e USING (task)

-- table entries: one row for each workload entry that arrived, which stands for `count` jobs
FROM jobs_submitted

-- table job_runs: one row for each job that is running or has ended, with the times of its last attempt
WITH attempts AS (
    SELECT framework, job, attempt, any_value(kind) AS kind, min(submit) AS submit,
        min(start) AS start, max("end") AS last_end
    FROM tasks GROUP BY ALL
), outcomes AS (
    SELECT framework, job, kind, coalesce(e.state, unended()) AS state, attempt, submit, start,
        if(e.state IS NULL, NULL, last_end) AS "end", e.reason
    FROM attempts FULL JOIN job_ended e USING (framework, job, attempt)
)
SELECT *, round(start - submit, 6) AS wait,
    if(state = 'finished', greatest(1, ("end" - submit) / greatest("end" - start, 10)), NULL)
        AS bounded_slowdown
FROM outcomes
ANTI JOIN (SELECT framework, job, attempt, 'running' AS state FROM attempt_ended)
    USING (framework, job, attempt, state)

-- table span: one row: the time from the first submission to the last end
-- With tasks still running, it ends when the run does. Elektron's logs count from first line to last.
SELECT if(unended() = 'unknown', 0, (SELECT min(submit) FROM entries)) AS start,
    if(unended() = 'unknown', run_end(), max(coalesce("end", run_end()))) AS "end"
FROM tasks

-- view _intervals: when each task ran, on which agent; one that is still running stops with the run
SELECT t.*, coalesce(t.end, run_end()) AS stop, a.seq AS agent
FROM tasks t JOIN agents a USING (host)
WHERE t.start IS NOT NULL AND t.state <> 'unknown'

-- view jobs: one row for each job that was submitted
WITH named AS (
    SELECT e.*, number, if(numbered, name || '-' || number, name) AS job
    FROM entries e CROSS JOIN range(1, e.count + 1) AS numbers(number)
), listed AS (
    SELECT framework, unnest(jobs) AS job, reason FROM jobs_unplaced
), counted AS (
    SELECT framework, name, up_to, reason FROM jobs_unplaced WHERE up_to > 0
)
SELECT n.job, n.kind, n.framework,
    coalesce(r.state, if(coalesce(l.reason, c.reason) IS NULL, 'waiting', 'unplaced')) AS state,
    n.submit, r.start, r.end, r.wait, round(r.end - r.start, 6) AS run_time, r.bounded_slowdown,
    r.attempt, n.units, n.cpus, n.mem, n.gpus, n.duration, coalesce(n.estimate, n.duration) AS estimate,
    n.recorded_wait, coalesce(r.reason, l.reason, c.reason, '') AS reason
FROM named n
LEFT JOIN job_runs r ON r.framework = n.framework AND r.job = n.job
LEFT JOIN listed l ON l.framework = n.framework AND l.job = n.job
LEFT JOIN counted c ON c.framework = n.framework AND c.name = n.name AND n.number <= c.up_to
ORDER BY n.seq, n.number DESC

-- table queue: how many jobs wait, and how many hold resources, as a step function
WITH attempts AS (
    SELECT framework, job, attempt, min(launched) AS launched FROM tasks GROUP BY ALL
), ends AS (
    SELECT framework, job, attempt, min(t) AS t
    FROM (
        SELECT framework, job, attempt, t FROM attempt_ended
        UNION ALL SELECT framework, job, attempt, t FROM job_ended
    )
    GROUP BY ALL
), changes(t, present, running) AS (
    SELECT t, count, 0 FROM entries
    UNION ALL SELECT t, -count, 0 FROM jobs_unplaced
    UNION ALL SELECT t, -1, 0 FROM job_ended
    UNION ALL SELECT launched, 0, 1 FROM attempts
    UNION ALL SELECT t, 0, -1 FROM ends SEMI JOIN attempts USING (framework, job, attempt)
)
SELECT t, round(lead(t, 1, run_end()) OVER so_far - t, 6) AS seconds,
    (sum(sum(present - running)) OVER so_far)::BIGINT AS waiting,
    if(unended() = 'unknown', NULL, sum(sum(running)) OVER so_far)::BIGINT AS running
FROM changes GROUP BY t
WINDOW so_far AS (ORDER BY t ROWS UNBOUNDED PRECEDING)
ORDER BY t

-- view kinds: results for each kind of job
WITH arrived AS (
    SELECT kind, sum(count) AS jobs, min(seq) AS seq FROM entries GROUP BY kind
), ran AS (
    SELECT kind, count_if(state = 'finished') AS finished, count_if(state = 'failed') AS failed,
        avg(wait) AS mean_wait_s, max(wait) AS max_wait_s,
        avg("end" - start) FILTER (state = 'finished') AS mean_run_s,
        avg(bounded_slowdown) AS mean_bounded_slowdown
    FROM job_runs GROUP BY kind
), used AS (
    SELECT kind, sum(cpus * (stop - start)) AS cpu_seconds, sum(energy_j) AS energy_j
    FROM _intervals LEFT JOIN _task_energy USING (seq) GROUP BY kind
)
SELECT kind, jobs,
    if(unended() = 'unknown', NULL, coalesce(finished, 0)) AS finished,
    if(unended() = 'unknown', NULL, coalesce(failed, 0)) AS failed,
    mean_wait_s, max_wait_s, mean_run_s, mean_bounded_slowdown, cpu_seconds, energy_j
FROM arrived LEFT JOIN ran USING (kind) LEFT JOIN used USING (kind)
ORDER BY seq

-- view offers: what became of each framework's offers; one agent in one message is one offer
WITH counts(framework, what, n) AS (
    SELECT framework, 'made', len(hosts) FROM offers_made
    UNION ALL SELECT framework, 'accepted', len(hosts) FROM offers_accepted
    UNION ALL SELECT framework, 'declined', len(hosts) FROM offers_declined
    UNION ALL SELECT framework, 'rescinded', len(hosts) FROM offers_rescinded
    UNION ALL SELECT framework, 'launched', 1 FROM tasks
    UNION ALL SELECT framework, 'refused', 1 FROM launch_refused
)
SELECT framework, sum(n * (what = 'made')::INT) AS made, sum(n * (what = 'accepted')::INT) AS accepted,
    sum(n * (what = 'declined')::INT) AS declined, sum(n * (what = 'rescinded')::INT) AS rescinded,
    count_if(what = 'launched') AS tasks_launched, count_if(what = 'refused') AS launches_refused
FROM counts GROUP BY framework HAVING made > 0 ORDER BY framework
