-- table _kind_numbers: a number for each of the 200 kinds that ran longest, and 201 for all others
-- Where every job is a kind of its own, the pairs would otherwise grow with the square of the jobs.
SELECT kind, if(named, row_number() OVER (PARTITION BY named ORDER BY kind), 201) AS n, named
FROM (
    SELECT kind, row_number() OVER (ORDER BY sum(stop - start) DESC, kind) <= 200 AS named
    FROM _intervals GROUP BY kind
)

-- macro _concurrency: the stretches in which an agent runs a constant number of tasks, of one kind or of any
(by_kind) AS TABLE
SELECT agent, kind, t, lead(t) OVER so_far AS until, (sum(change) OVER so_far)::BIGINT AS tasks
FROM (
    SELECT agent, kind, t, sum(sign) AS change
    FROM (
        SELECT agent, if(by_kind, k.n, 0) AS kind, unnest([start, stop]) AS t, unnest([1, -1]) AS sign
        FROM _intervals JOIN _kind_numbers k USING (kind)
    )
    GROUP BY ALL HAVING change <> 0
)
WINDOW so_far AS (PARTITION BY agent, kind ORDER BY t ROWS UNBOUNDED PRECEDING)
QUALIFY tasks > 0

-- macro _overlaps: each stretch with each `other` that it overlaps; `n` must number them by agent and start
-- Each overlaps just those that follow it and start before it ends, so the work is that of the output.
(stretches) AS TABLE
WITH starts AS (
    SELECT agent, t, max(n) AS last FROM query_table(stretches) GROUP BY ALL
)
SELECT a.*, unnest(range(a.n + 1, s.last + 1)) AS other
FROM query_table(stretches) a ASOF JOIN starts s ON a.agent = s.agent AND a.until > s.t

-- table _task_stretches: each task's time on its agent
SELECT row_number() OVER (ORDER BY agent, start, seq) AS n, agent, start AS t, stop AS until, task, kind, host
FROM _intervals WHERE stop > start

-- table _kind_stretches: each kind's time on each agent
SELECT row_number() OVER (ORDER BY agent, t, kind) AS n, * FROM _concurrency(true)

-- view colocation: each pair of tasks that ran side by side, once, and for how long
SELECT a.host, a.task, b.task AS other_task, a.kind, b.kind AS other_kind, b.t AS start,
    round(least(a.until, b.until) - b.t, 6) AS seconds
FROM _overlaps(_task_stretches) a JOIN _task_stretches b ON a.other = b.n
ORDER BY a.n, b.n

-- table kind_colocation: for each pair of kinds, once, the seconds that pairs of their tasks ran side by side
WITH pairs AS (
    SELECT least(a.kind, b.kind) AS one, greatest(a.kind, b.kind) AS another,
        sum(a.tasks * b.tasks * (least(a.until, b.until) - b.t)) AS seconds
    FROM _overlaps(_kind_stretches) a JOIN _kind_stretches b ON a.other = b.n
    GROUP BY ALL
    UNION ALL
    SELECT kind, kind, sum(tasks * (tasks - 1) / 2 * (until - t)) FROM _kind_stretches WHERE tasks > 1
    GROUP BY kind
)
SELECT a.kind, b.kind AS other_kind, round(seconds, 6) AS seconds
FROM pairs
LEFT JOIN (FROM _kind_numbers WHERE named) a ON a.n = one
LEFT JOIN (FROM _kind_numbers WHERE named) b ON b.n = another
ORDER BY 3 DESC, one, another
