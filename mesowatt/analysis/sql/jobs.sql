-- table tasks: one row for each task
-- In a simulation, a crash breaks the agent's stream at once. Its tasks end then, though the master waits for them.
WITH crashed AS (
    SELECT task, d.t AS crash
    FROM (FROM task_ended WHERE state = 'lost') e JOIN task_launched l USING (task) JOIN task_started s USING (task)
    ASOF JOIN agent_disconnected d ON d.host = l.host AND e.at >= d.t
    WHERE d.t >= s.at AND EXISTS (FROM run_started WHERE mode = 'virtual')
)
SELECT l.task, l.job, l.kind, l.host, l.units, l.submit, s.at AS start, coalesce(c.crash, e.at) AS "end",
    if(e.state = 'killed' AND p.job IS NOT NULL, 'preempted', coalesce(e.state, if(s.at IS NULL, 'staging', unended())))
        AS state,
    l.framework, l.attempt, l.t AS launched, e.t AS released, l.cpus, l.mem,
    round(coalesce(list_sum(l.gpu_shares), 0), 3) AS gpus, l.watts, l.demand,
    l.gpu_shares, l.cores, l.shape, l.label, e.exit_status, e.reason, l.duration,
    coalesce(one.user, many.user, '') AS user, coalesce(one.account, many.account, '') AS account,
    coalesce(one.qos, many.qos, '') AS qos, l.seq
FROM task_launched l
LEFT JOIN task_started s USING (task)
LEFT JOIN task_ended e USING (task)
LEFT JOIN crashed c USING (task)
LEFT JOIN (SELECT DISTINCT framework, job, attempt FROM attempt_ended WHERE state = 'preempted') p
    ON p.framework = l.framework AND p.job = l.job AND p.attempt = l.attempt
LEFT JOIN (FROM entries WHERE NOT numbered) one ON one.framework = l.framework AND one.name = l.job
LEFT JOIN (FROM entries WHERE numbered) many ON many.framework = l.framework AND many.name = entry_name(l.job)

-- table entries: one row for each workload entry that arrived, which stands for `count` jobs
-- Its jobs' wait begins at `ready`, which is NULL until its dependencies are met.
SELECT s.*, if(r.at IS NULL AND cardinality(s.after) > 0, NULL, greatest(s.submit, r.at)) AS ready
FROM jobs_submitted s
LEFT JOIN (SELECT framework, name, max("at") AS "at" FROM jobs_released GROUP BY ALL) r USING (framework, name)
ORDER BY s.seq

-- table _lost_runs: how long each job ran in attempts that were given up, and in the last of those
SELECT framework, job, sum(seconds) AS seconds, max(attempt) AS attempt, arg_max(seconds, attempt) AS last_seconds,
    sum(kept) FILTER (started) AS kept
FROM (
    SELECT framework, job, attempt,
        greatest(0, least(max(coalesce("end", a.t)), any_value(a.t)) - min(start)) AS seconds,
        any_value(kept) AS kept, count(start) > 0 AS started
    FROM tasks JOIN attempt_ended a USING (framework, job, attempt)
    GROUP BY framework, job, attempt
)
GROUP BY framework, job

-- table job_runs: one row for each job that is running or has ended, with the times of its last attempt
-- A job whose agents are still booting or waking is not yet running, but a complete run leaves none waiting.
WITH attempts AS (
    SELECT framework, job, attempt, any_value(kind) AS kind, min(submit) AS submit,
        min(start) AS start, max("end") AS last_end,
        if(bool_or(host IN (SELECT host FROM agent_registered WHERE executor <> 'emulated')), NULL, max(duration))
            AS full_speed
    FROM tasks GROUP BY framework, job, attempt
), outcomes AS (
    SELECT framework, job, kind, coalesce(e.state, unended()) AS state, attempt, submit, start,
        if(e.state IS NULL, NULL, last_end) AS "end", e.reason, full_speed
    FROM attempts FULL JOIN job_ended e USING (framework, job, attempt)
    WHERE start IS NOT NULL OR e.state IS NOT NULL OR EXISTS (FROM run_ended WHERE reason = 'complete')
)
SELECT o.* EXCLUDE (full_speed),
    if(o.framework IN (SELECT framework FROM mesos_framework), NULL,
        round(start - greatest(o.submit, n.ready) - coalesce(l.seconds - if(l.attempt = o.attempt, l.last_seconds, 0), 0), 6))
        AS wait,
    if(state = 'finished' AND o.framework NOT IN (SELECT framework FROM mesos_framework),
        greatest(1, ("end" - o.submit) / greatest(coalesce(l.kept, 0) + coalesce(full_speed, "end" - start), 10)), NULL)
        AS bounded_slowdown,
    n.user, n.account, n.qos, n.seq AS entry
FROM (
    FROM outcomes ANTI JOIN (SELECT framework, job, attempt, 'running' AS state FROM attempt_ended)
        USING (framework, job, attempt, state)
) o
LEFT JOIN _lost_runs l USING (framework, job)
LEFT JOIN (FROM entries WHERE NOT numbered) one ON one.framework = o.framework AND one.name = o.job
LEFT JOIN (FROM entries WHERE numbered) many ON many.framework = o.framework AND many.name = entry_name(o.job)
LEFT JOIN entries n ON n.seq = coalesce(one.seq, many.seq)

-- view _still_waiting: the jobs that wait when the run stops; a row stands for `jobs` of them
-- Those that never ran are counted by entry, since one entry can stand for billions.
WITH again AS (
    FROM _lost_runs ANTI JOIN job_runs USING (framework, job)
    ANTI JOIN (SELECT framework, unnest(jobs) AS job FROM jobs_unplaced) USING (framework, job)
), known AS (
    SELECT k.*, s.name IS NULL AS numbered, coalesce(s.name, entry_name(job)) AS name
    FROM (SELECT framework, job, NULL AS ran FROM job_runs UNION ALL SELECT framework, job, seconds FROM again) k
    LEFT JOIN (FROM entries WHERE NOT numbered) s ON s.framework = k.framework AND s.name = k.job
), gone AS (
    SELECT framework, name, sum(count) AS count
    FROM (SELECT framework, name, 1 AS count FROM known UNION ALL SELECT framework, name, count FROM jobs_unplaced)
    GROUP BY framework, name
)
SELECT framework, kind, round(run_end() - ready, 6) AS wait, (e.count - coalesce(g.count, 0))::BIGINT AS jobs,
    user, account, qos, seq AS entry
FROM entries e LEFT JOIN gone g USING (framework, name) WHERE jobs > 0 AND ready IS NOT NULL
UNION ALL
SELECT framework, kind, round(run_end() - ready - ran, 6), 1, user, account, qos, seq
FROM known JOIN entries USING (framework, name, numbered) WHERE ran IS NOT NULL

-- view waits: the waits of all jobs that started or still wait; a row stands for `jobs` of them
SELECT framework, kind, wait, 1 AS jobs, true AS started, user, account, qos, entry
FROM job_runs WHERE wait IS NOT NULL
UNION ALL BY NAME SELECT *, false AS started FROM _still_waiting
WHERE unended() <> 'unknown' AND framework NOT IN (SELECT framework FROM mesos_framework)

-- view scheduling_delays: in a live run, how much later each attempt started than with instant messages
-- Booting and waking are part of the model, so they are no delay.
WITH parts AS (
    SELECT l.framework, l.job, l.attempt, s.at AS start, greatest(l.due, l.submit, i.ready) AS due,
        if(s.at - l.t >= a.wake_time, a.wake_time, 0) AS waking
    FROM task_launched l JOIN task_started s USING (task) JOIN agent_registered a USING (host)
    LEFT JOIN instance_launched i USING (host)
    WHERE l.due IS NOT NULL
)
SELECT framework, job, attempt, max(start) AS start,
    round(greatest(0, max(start) - max(due) - max(waking)), 6) AS seconds
FROM parts GROUP BY framework, job, attempt ORDER BY start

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
    n.submit, r.start, r.end,
    if(coalesce(r.state, l.reason, c.reason) IS NULL AND n.framework NOT IN (SELECT framework FROM mesos_framework),
        round(run_end() - n.ready - coalesce(o.seconds, 0), 6), r.wait) AS wait,
    round(r.end - r.start, 6) AS run_time, r.bounded_slowdown,
    r.attempt, n.units, n.cpus, n.mem, n.gpus, n.duration, coalesce(n.estimate, n.duration) AS estimate,
    n.recorded_wait, coalesce(r.reason, l.reason, c.reason, '') AS reason,
    n.user, n.account, n.qos, n.priority, n.ready, n.deadline,
    CASE WHEN n.deadline IS NULL THEN NULL WHEN r.state = 'finished' THEN r.end > n.deadline
        ELSE coalesce(r.state = 'failed', false) OR coalesce(l.reason, c.reason) IS NOT NULL OR run_end() > n.deadline
    END AS deadline_missed,
    coalesce(p.times, 0) AS preemptions
FROM named n
LEFT JOIN job_runs r ON r.framework = n.framework AND r.job = n.job
LEFT JOIN _lost_runs o ON o.framework = n.framework AND o.job = n.job
LEFT JOIN (SELECT framework, job, count(*) AS times FROM attempt_ended WHERE state = 'preempted' GROUP BY ALL) p
    ON p.framework = n.framework AND p.job = n.job
LEFT JOIN listed l ON l.framework = n.framework AND l.job = n.job
LEFT JOIN counted c ON c.framework = n.framework AND c.name = n.name AND n.number <= c.up_to
ORDER BY n.seq, n.number DESC

-- table queue: how many jobs wait, boots included, and how many run, as a step function
-- A job does not wait before its dependencies are met.
WITH attempts AS (
    SELECT framework, job, attempt, min(start) AS start, max(coalesce("end", run_end())) AS stop
    FROM tasks GROUP BY ALL
), ends AS (
    SELECT framework, job, attempt, min(t) AS t, bool_or(final) AS final
    FROM (
        SELECT framework, job, attempt, t, false AS final FROM attempt_ended
        UNION ALL SELECT framework, job, attempt, t, true FROM job_ended
    )
    GROUP BY ALL
), runs AS (
    SELECT start, if(NOT final, least(t, stop), t) AS until
    FROM attempts LEFT JOIN ends USING (framework, job, attempt)
    WHERE start <= coalesce(t, start)
), changes(t, present, running) AS (
    SELECT greatest(t, ready), if(ready IS NULL, 0, count), 0 FROM entries
    UNION ALL SELECT t, -count, 0 FROM jobs_unplaced ANTI JOIN (FROM entries WHERE ready IS NULL) USING (framework, name)
    UNION ALL SELECT t, -1, 0 FROM job_ended
    UNION ALL SELECT start, 0, 1 FROM runs
    UNION ALL SELECT until, 0, -1 FROM runs WHERE until IS NOT NULL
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
        avg("end" - start) FILTER (state = 'finished') AS mean_run_s,
        avg(bounded_slowdown) AS mean_bounded_slowdown
    FROM job_runs GROUP BY kind
), waited AS (
    SELECT kind, sum(wait * jobs) / sum(jobs) AS mean_wait_s, max(wait) AS max_wait_s FROM waits GROUP BY kind
), used AS (
    SELECT kind, sum(cpus * (stop - start)) AS cpu_seconds, sum(energy_j) AS energy_j
    FROM _intervals LEFT JOIN _task_energy USING (seq) GROUP BY kind
)
SELECT kind, jobs,
    if(unended() = 'unknown', NULL, coalesce(finished, 0)) AS finished,
    if(unended() = 'unknown', NULL, coalesce(failed, 0)) AS failed,
    mean_wait_s, max_wait_s, mean_run_s, mean_bounded_slowdown, cpu_seconds, energy_j
FROM arrived LEFT JOIN ran USING (kind) LEFT JOIN waited USING (kind) LEFT JOIN used USING (kind)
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
