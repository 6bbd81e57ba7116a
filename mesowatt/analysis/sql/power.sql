-- table _power_steps: each agent's draw from `t` to `until`
-- Steps of no length are left out, but for the `final` one, which is the state at the run's end.
SELECT agent, t, greatest(t, least(next, "left")) AS until, watts, demand, asleep, lost,
    next IS NULL AND stayed AS final
FROM (
    SELECT a.seq AS agent, p.at AS t, lead(p.at) OVER (PARTITION BY a.seq ORDER BY p.seq) AS next,
        a.left, a.stayed, if(p.lost AND p.watts = 0 AND NOT p.asleep, a.idle_watts, p.watts) AS watts,
        p.demand, p.asleep, p.lost
    FROM power p JOIN agents a USING (host)
)
WHERE until > t OR final

-- table _unmetered: the agents whose draw is unknown, or that never reported it
SELECT host FROM agents
WHERE power = 'unknown' OR ("left" > joined AND seq NOT IN (SELECT DISTINCT agent FROM _power_steps))
ORDER BY seq

-- view host_power: each agent's draw, as a step function over the whole run
SELECT a.host, p.t, round(p.until - p.t, 6) AS seconds, p.watts, p.demand, p.asleep, p.lost
FROM _power_steps p JOIN agents a ON a.seq = p.agent
ORDER BY p.t, p.agent

-- view _power_in_span: the same steps, cut to `span`
SELECT agent, greatest(p.t, s.start) AS t, least(p.until, s.end) AS until, watts, lost
FROM _power_steps p CROSS JOIN span s
WHERE p.until > s.start AND p.t < s.end AND s.end > s.start

-- table _cluster_draw: the cluster's draw from each `t` on; empty if any agent's is unknown
-- Whole microwatts are added up, so that no error builds up over millions of changes.
SELECT t, sum(sum(change)) OVER (ORDER BY t ROWS UNBOUNDED PRECEDING) / 1e6 AS watts
FROM (
    SELECT t, (watts * 1e6)::BIGINT AS change FROM _power_steps
    UNION ALL SELECT until, -(watts * 1e6)::BIGINT FROM _power_steps WHERE NOT final
    UNION ALL SELECT start, 0 FROM span WHERE start IS NOT NULL
)
WHERE NOT EXISTS (FROM _unmetered)
GROUP BY t

-- table cluster_power: the cluster's draw, as a step function over `span`; empty if any agent's is unknown
SELECT t, round(lead(t, 1, s.end) OVER (ORDER BY t) - t, 6) AS seconds, watts
FROM _cluster_draw CROSS JOIN span s
WHERE t >= s.start AND t < s.end
ORDER BY t

-- view caps: each change of the cap in force on an agent, as a share of its peak and in watts
SELECT host, "at" AS t, cap, watts, coalesce(requested, watts) AS requested FROM cap ORDER BY t, seq

-- view _launch_weights: each task's demand in microwatts, as it was launched
SELECT i.seq, task, framework, job, attempt, agent, start, stop,
    (1e6 * coalesce(
        demand,
        (coalesce(a.watts, a.cpus) - a.gpus * a.gpu_watts) * coalesce(i.cpus / nullif(a.cpus, 0), 0)
            + i.gpus * a.gpu_watts
    ))::BIGINT AS weight
FROM _intervals i JOIN agents a ON a.seq = i.agent
WHERE a.host NOT IN (FROM _unmetered)

-- table _weight_cuts: where a task's time is cut, by a new phase or, with no weight, by its last checkpoint
SELECT w.seq, least(greatest(d.at, start), stop) AS t, d.seq AS line, (1e6 * d.demand)::BIGINT AS weight
FROM demand_changed d JOIN _launch_weights w USING (task)
UNION ALL
SELECT w.seq, least(greatest(kept_at, start), stop), e.seq, NULL
FROM attempt_ended e JOIN _launch_weights w USING (framework, job, attempt) WHERE kept_at IS NOT NULL

-- view _task_weights: each stretch of each task, with the demand by which its agent's draw above idle is divided
WITH cuts AS (
    SELECT seq, t, line, weight FROM _weight_cuts
    UNION ALL SELECT seq, start, -1, weight FROM _launch_weights SEMI JOIN _weight_cuts USING (seq)
)
SELECT seq, agent, start, stop, weight FROM _launch_weights ANTI JOIN _weight_cuts USING (seq)
UNION ALL
SELECT c.seq, agent, t, coalesce(lead(t) OVER so_far, stop), last_value(c.weight IGNORE NULLS) OVER so_far
FROM cuts c JOIN _launch_weights w ON w.seq = c.seq
WINDOW so_far AS (PARTITION BY c.seq ORDER BY t, line ROWS UNBOUNDED PRECEDING)

-- view _shared_draw: each agent's microwatts above idle from each `t` on, and the sum of its tasks' weights
WITH changes(agent, t, weight, above_idle) AS (
    SELECT agent, unnest([start, stop]), unnest([weight, -weight]), 0 FROM _task_weights
    UNION ALL
    SELECT agent, unnest([t, until]), 0, unnest([1, -1]) * (1e6 * greatest(0, p.watts - a.idle_watts))::BIGINT
    FROM _power_in_span p JOIN agents a ON a.seq = p.agent
)
SELECT agent, t, lead(t) OVER so_far - t AS seconds, sum(sum(above_idle)) OVER so_far AS above_idle,
    sum(sum(weight)) OVER so_far AS weight
FROM changes GROUP BY agent, t
WINDOW so_far AS (PARTITION BY agent ORDER BY t ROWS UNBOUNDED PRECEDING)

-- table _stretch_energy: each stretch's part of its agent's draw above idle, in proportion to its demand
-- `per_weight` is the joules that a task of weight 1 would have had so far, so that a task needs two
-- look-ups however many changes it lived through.
WITH steps AS (
    SELECT agent, t, seconds * above_idle / nullif(weight, 0) AS gain FROM _shared_draw
), totals AS (
    SELECT agent, t, coalesce(sum(gain) OVER earlier, 0) AS per_weight FROM steps
    WINDOW earlier AS (PARTITION BY agent ORDER BY t ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
)
SELECT seq, w.start, w.weight * (b.per_weight - a.per_weight) / 1e6 AS energy_j
FROM _task_weights w
JOIN totals a ON a.agent = w.agent AND a.t = w.start
JOIN totals b ON b.agent = w.agent AND b.t = w.stop

-- table _task_energy: those, added up for each task
SELECT seq, round(sum(energy_j), 6) AS energy_j FROM _stretch_energy GROUP BY seq

-- view job_energy: each job's energy above idle, over all its attempts; `hosts` has the idle part
SELECT framework, job, any_value(kind) AS kind,
    if(count(energy_j) = count(*), round(sum(energy_j), 6), NULL) AS energy_j
FROM _intervals LEFT JOIN _task_energy USING (seq)
GROUP BY framework, job ORDER BY min(seq)
