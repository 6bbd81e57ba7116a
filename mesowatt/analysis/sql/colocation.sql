-- table _kind_numbers: a number for each of the 200 kinds that ran longest, and 201 for all others
-- Where every job is a kind of its own, the pairs would otherwise grow with the square of the jobs.
SELECT kind, if(named, row_number() OVER (PARTITION BY named ORDER BY kind), 201) AS n, named
FROM (
    SELECT kind, row_number() OVER (ORDER BY sum(stop - start) DESC, kind) <= 200 AS named
    FROM _intervals GROUP BY kind
)

-- view _kind_changes: each task's start and stop in microseconds, agent by agent, with its kind's number
SELECT kind, sign, us
FROM (
    SELECT agent, k.n::SMALLINT AS kind, unnest([1, -1])::TINYINT AS sign,
        (unnest([start, stop]) * 1e6)::BIGINT AS us
    FROM _intervals JOIN _kind_numbers k USING (kind) WHERE stop > start
)
ORDER BY agent, us

-- view _concurrency: the stretches in which an agent runs a constant number of tasks
SELECT agent, t, lead(t) OVER so_far AS until, (sum(change) OVER so_far)::BIGINT AS tasks
FROM (
    SELECT agent, t, sum(sign) AS change
    FROM (SELECT agent, unnest([start, stop]) AS t, unnest([1, -1]) AS sign FROM _intervals)
    GROUP BY ALL HAVING change <> 0
)
WINDOW so_far AS (PARTITION BY agent ORDER BY t ROWS UNBOUNDED PRECEDING)
QUALIFY tasks > 0

-- table _task_stretches: each task's time on its agent
SELECT row_number() OVER (ORDER BY agent, start, seq) AS n, agent, start AS t, stop AS until, task, kind, host
FROM _intervals WHERE stop > start

-- view colocation: each pair of tasks that ran side by side, once, and for how long
-- A task overlaps just those that follow it and start before it ends, so the work is that of the output.
WITH starts AS (
    SELECT agent, t, max(n) AS last FROM _task_stretches GROUP BY ALL
), paired AS (
    SELECT a.*, unnest(range(a.n + 1, s.last + 1)) AS other
    FROM _task_stretches a ASOF JOIN starts s ON a.agent = s.agent AND a.until > s.t
)
SELECT a.host, a.task, b.task AS other_task, a.kind, b.kind AS other_kind, b.t AS start,
    round(least(a.until, b.until) - b.t, 6) AS seconds
FROM paired a JOIN _task_stretches b ON a.other = b.n
ORDER BY a.n, b.n
