-- macro _concurrency: the stretches in which an agent runs a constant number of tasks, of one kind or of any
(by_kind) AS TABLE
SELECT agent, kind, t, lead(t) OVER so_far AS until, (sum(change) OVER so_far)::BIGINT AS tasks
FROM (
    SELECT agent, kind, t, sum(sign) AS change
    FROM (
        SELECT agent, if(by_kind, kind, '') AS kind, unnest([start, stop]) AS t, unnest([1, -1]) AS sign
        FROM _intervals
    )
    GROUP BY ALL HAVING change <> 0
)
WINDOW so_far AS (PARTITION BY agent, kind ORDER BY t ROWS UNBOUNDED PRECEDING)
QUALIFY tasks > 0

-- macro _overlaps: the pairs of `n` whose stretches overlap, given stretches numbered by agent and start
-- Each overlaps just those that follow it and start before it ends, so the work is that of the output.
(stretches) AS TABLE
WITH starts AS (
    SELECT agent, t, max(n) AS last FROM query_table(stretches) GROUP BY ALL
)
SELECT a.n AS a, unnest(range(a.n + 1, s.last + 1)) AS b
FROM query_table(stretches) a ASOF JOIN starts s ON a.agent = s.agent AND a.until > s.t

-- table _task_stretches: each task's time on its agent
SELECT row_number() OVER (ORDER BY agent, start, seq) AS n, agent, start AS t, stop AS until, task, kind, host
FROM _intervals WHERE stop > start

-- table _kind_stretches: each kind's time on each agent
SELECT row_number() OVER (ORDER BY agent, t, kind) AS n, * FROM _concurrency(true)

-- view colocation: each pair of tasks that ran side by side, once, and for how long
SELECT a.host, a.task, b.task AS other_task, a.kind, b.kind AS other_kind, b.t AS start,
    round(least(a.until, b.until) - b.t, 6) AS seconds
FROM _task_stretches a JOIN _overlaps(_task_stretches) o ON o.a = a.n JOIN _task_stretches b ON o.b = b.n
ORDER BY o.a, o.b

-- table kind_colocation: for each pair of kinds, once, the seconds that pairs of their tasks ran side by side
SELECT kind, other_kind, round(sum(seconds), 6) AS seconds
FROM (
    SELECT least(a.kind, b.kind) AS kind, greatest(a.kind, b.kind) AS other_kind,
        a.tasks * b.tasks * (least(a.until, b.until) - b.t) AS seconds
    FROM _kind_stretches a JOIN _overlaps(_kind_stretches) o ON o.a = a.n JOIN _kind_stretches b ON o.b = b.n
    UNION ALL SELECT kind, kind, tasks * (tasks - 1) / 2 * (until - t) FROM _kind_stretches WHERE tasks > 1
)
GROUP BY kind, other_kind ORDER BY seconds DESC, kind, other_kind
