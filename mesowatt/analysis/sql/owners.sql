-- view lost_work: each attempt that ran and was pre-empted or lost, and what it threw away, net of checkpoints
-- That is all that it used after its last checkpoint. Its energy is that above idle, as in `job_energy`.
WITH cut AS (
    SELECT i.*, c.state AS outcome, c.t AS given_up, c."by", c.kept, least(greatest(c.kept_at, start), stop) AS since
    FROM _intervals i JOIN attempt_ended c USING (framework, job, attempt) WHERE c.state <> 'killed'
), wasted AS (
    SELECT seq, sum(if(e.start >= since, energy_j, 0)) AS joules FROM cut JOIN _stretch_energy e USING (seq) GROUP BY seq
)
SELECT framework, job, attempt, if(outcome = 'preempted', 'preempted', 'lost') AS cause, given_up AS t, "by",
    user, account, qos, kept, round(sum(cpus * (stop - since)), 6) AS cpu_seconds,
    if(count(joules) = count(*), round(sum(joules), 6), NULL) AS energy_j
FROM cut LEFT JOIN wasted USING (seq)
GROUP BY ALL ORDER BY t, framework, job

-- table _groups: results for each user, each account and each QOS
WITH ended AS (
    SELECT entry AS seq, count_if(state = 'finished') AS finished, count_if(state = 'failed') AS failed,
        count_if(state = 'finished' AND "end" > deadline) AS late,
        sum(bounded_slowdown) AS slowdown, count(bounded_slowdown) AS slowdowns
    FROM job_runs r JOIN entries e ON e.seq = r.entry GROUP BY entry
), unplaced AS (
    SELECT framework, name, sum(count) AS unplaced FROM jobs_unplaced GROUP BY ALL
), facts AS (
    SELECT user, account, qos, count AS jobs, finished, slowdown, slowdowns,
        CASE WHEN deadline IS NULL THEN 0 WHEN run_end() > deadline THEN count - coalesce(finished - late, 0)
            ELSE coalesce(failed + late, 0) + coalesce(unplaced, 0) END AS missed
    FROM entries LEFT JOIN ended USING (seq) LEFT JOIN unplaced USING (framework, name)
    UNION ALL BY NAME
    SELECT w.user, w.account, w.qos, wait, jobs AS waits, recorded_wait FROM waits w JOIN entries e ON e.seq = w.entry
    UNION ALL BY NAME
    SELECT user, account, qos, sum(cpus * (stop - start)) AS cpu_seconds, sum(energy_j) AS joules,
        count(*) - count(energy_j) AS unmetered
    FROM _intervals LEFT JOIN _task_energy USING (seq) GROUP BY ALL
    UNION ALL BY NAME
    SELECT user, account, qos, count(DISTINCT (framework, job, attempt)) AS preempted
    FROM tasks SEMI JOIN (FROM attempt_ended WHERE state = 'preempted') USING (framework, job, attempt) GROUP BY ALL
)
SELECT grouping_by, name, sum(jobs)::BIGINT AS jobs, coalesce(sum(finished), 0)::BIGINT AS finished,
    coalesce(sum(cpu_seconds), 0) / 3600 AS cpu_hours,
    cpu_hours / nullif(sum(cpu_hours) OVER (PARTITION BY grouping_by), 0) AS cpu_share,
    sum(wait * waits) / sum(waits) AS mean_wait_s, max(wait) AS max_wait_s,
    sum(slowdown) / sum(slowdowns) AS mean_bounded_slowdown,
    sum(missed)::BIGINT AS deadlines_missed, coalesce(sum(preempted), 0)::BIGINT AS preemptions,
    sum(recorded_wait * waits) / sum(waits) FILTER (recorded_wait IS NOT NULL) AS recorded_mean_wait_s,
    sum((wait - recorded_wait) * waits) / sum(waits) FILTER (recorded_wait IS NOT NULL) AS wait_error_s,
    if(sum(unmetered) > 0 OR count(unmetered) = 0 AND EXISTS (FROM _unmetered), NULL, round(coalesce(sum(joules), 0), 6))
        AS energy_j
FROM (SELECT *, unnest(['user', 'account', 'qos']) AS grouping_by, unnest([user, account, qos]) AS name FROM facts)
GROUP BY grouping_by, name

-- view by_user: results for each user; the name is empty for jobs that give none
SELECT name AS user, * EXCLUDE (grouping_by, name) FROM _groups WHERE grouping_by = 'user' ORDER BY cpu_hours DESC, name

-- view by_account: results for each account; the name is empty for jobs that give none
SELECT name AS account, * EXCLUDE (grouping_by, name) FROM _groups WHERE grouping_by = 'account' ORDER BY cpu_hours DESC, name

-- view by_qos: results for each QOS; the name is empty for jobs that give none
SELECT name AS qos, * EXCLUDE (grouping_by, name) FROM _groups WHERE grouping_by = 'qos' ORDER BY cpu_hours DESC, name
