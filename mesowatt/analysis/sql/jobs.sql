-- table tasks: one row for each task
SELECT l.task, l.job, l.kind, l.host, l.units, l.submit, s.at AS start, e.at AS "end",
    coalesce(e.state, if(s.at IS NULL, 'staging', 'running')) AS state,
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
    SELECT framework, job, kind, coalesce(e.state, 'running') AS state, attempt, submit, start,
        if(e.state IS NULL, NULL, last_end) AS "end"
    FROM attempts FULL JOIN job_ended e USING (framework, job, attempt)
)
SELECT *, round(start - submit, 6) AS wait,
    if(state = 'finished', greatest(1, ("end" - submit) / greatest("end" - start, 10)), NULL)
        AS bounded_slowdown
FROM outcomes o
WHERE NOT EXISTS (
    FROM attempt_ended a
    WHERE (a.framework, a.job, a.attempt) = (o.framework, o.job, o.attempt) AND o.state = 'running'
)

-- table span: one row: the time from the first submission to the last end
-- With tasks still running, it ends when the run does.
SELECT (SELECT min(submit) FROM entries) AS start, max(coalesce("end", run_end())) AS "end" FROM tasks
