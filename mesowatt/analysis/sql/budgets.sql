-- view budgets: each power budget as a step function over the run; `rack` is empty for the cluster's
SELECT rack, t, round(least(lead(t) OVER (PARTITION BY rack ORDER BY t), run_end()) - t, 6) AS seconds, watts
FROM (
    SELECT rack, unnest(times) AS t, unnest("values") AS watts FROM budget
    UNION ALL SELECT '', 0, budget_watts FROM run_started
    WHERE budget_watts IS NOT NULL AND NOT EXISTS (FROM budget)
)
WHERE t <= run_end()
ORDER BY rack, t
