-- table _power_steps: each agent's draw from `t` to `until`; steps of no length are left out
SELECT a.seq AS agent, p.at AS t,
    least(lead(p.at, 1, a.left) OVER (PARTITION BY a.seq ORDER BY p.seq), a.left) AS until,
    p.watts, p.demand, p.asleep, p.lost
FROM power p JOIN agents a USING (host)
QUALIFY until > p.at

-- view host_power: each agent's draw, as a step function over the whole run
SELECT a.host, p.t, round(p.until - p.t, 6) AS seconds, p.watts, p.demand, p.asleep, p.lost
FROM _power_steps p JOIN agents a ON a.seq = p.agent
ORDER BY p.t, p.agent

-- table cluster_power: the cluster's draw, as a step function over `span`; empty if any agent's is unknown
-- Whole microwatts are added up, so that no error builds up over millions of changes.
WITH changes AS (
    SELECT unnest([greatest(p.t, s.start), least(p.until, s.end)]) AS t,
        unnest([1, -1]) * (p.watts * 1e6)::BIGINT AS change
    FROM _power_steps p CROSS JOIN span s
    WHERE p.until > s.start AND p.t < s.end AND s.end > s.start
    UNION ALL SELECT unnest([start, "end"]), 0 FROM span WHERE "end" > start
)
SELECT t, round(lead(t) OVER running - t, 6) AS seconds, sum(sum(change)) OVER running / 1e6 AS watts
FROM changes
WHERE NOT EXISTS (FROM agents WHERE power = 'unknown')
GROUP BY t
WINDOW running AS (ORDER BY t ROWS UNBOUNDED PRECEDING)
QUALIFY seconds IS NOT NULL
ORDER BY t
