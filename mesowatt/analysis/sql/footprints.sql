-- table _task_charges: what each task's energy above idle comes to, for each figure that has a rate
-- As in `_stretch_energy`, with the integral of the rate in place of time.
WITH marks AS (
    SELECT s.*, r.so_far + r.rate * (s.t - r.t) AS so_far
    FROM (FROM _shared_draw CROSS JOIN (SELECT DISTINCT figure FROM _rates)) s
    ASOF JOIN _rates r ON r.figure = s.figure AND s.t >= r.t
), steps AS (
    SELECT figure, agent, t,
        (lead(so_far) OVER (PARTITION BY figure, agent ORDER BY t) - so_far) * above_idle / nullif(weight, 0) AS gain
    FROM marks
), totals AS (
    SELECT figure, agent, t, coalesce(sum(gain) OVER earlier, 0) AS per_weight FROM steps
    WINDOW earlier AS (PARTITION BY figure, agent ORDER BY t ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
)
SELECT seq, a.figure, w.weight * (b.per_weight - a.per_weight) / 1e6 AS amount
FROM _task_weights w
JOIN totals a ON a.agent = w.agent AND a.t = w.start
JOIN totals b ON b.agent = w.agent AND b.t = w.stop AND b.figure = a.figure

-- table _idle_charges: what is left of each figure once the tasks have paid for their energy above idle
WITH ends AS (
    SELECT figure, unnest([t, t + seconds]) AS t, unnest([-watts, watts]) AS watts
    FROM cluster_power CROSS JOIN (SELECT DISTINCT figure FROM _rates)
)
SELECT figure, fsum(amount) AS amount
FROM (
    SELECT e.figure, watts * (r.so_far + r.rate * (e.t - r.t)) AS amount
    FROM ends e ASOF JOIN _rates r ON r.figure = e.figure AND e.t >= r.t
    UNION ALL SELECT figure, -amount FROM _task_charges
    UNION ALL SELECT 'energy_j', watts * seconds FROM cluster_power
    UNION ALL SELECT 'energy_j', -energy_j FROM _task_energy
)
WHERE NOT EXISTS (FROM _unmetered)
GROUP BY figure

-- table job_footprints: each job's part of the run's energy, emissions and energy cost, idle energy included
-- A job pays for its `energy_j` at the rates of the time, and for a part of all idle energy by what it held.
WITH held AS (
    SELECT framework, job, any_value(kind) AS kind, min(i.seq) AS seq,
        sum((stop - start) * a.cpus * greatest(
            i.cpus / nullif(a.cpus, 0), i.mem / nullif(a.mem, 0), i.gpus / nullif(a.gpus, 0)
        )) AS weight
    FROM _intervals i JOIN agents a ON a.seq = i.agent GROUP BY framework, job
), parts AS (
    SELECT framework, job, figure, amount, false AS idle FROM _task_charges JOIN tasks USING (seq)
    UNION ALL
    SELECT framework, job, figure, amount * share, true
    FROM (SELECT *, coalesce(coalesce(weight, 0) / nullif(sum(weight) OVER (), 0), 1 / count(*) OVER ()) AS share FROM held)
    CROSS JOIN _idle_charges
), sums AS (
    SELECT framework, job, round(sum(amount) FILTER (figure = 'energy_j'), 6) + 0 AS idle_energy_j,
        sum(amount) FILTER (figure = 'emissions_g') AS emissions_g,
        sum(amount) FILTER (figure = 'emissions_g' AND idle) AS idle_emissions_g,
        sum(amount) FILTER (figure = 'energy_cost') AS energy_cost,
        sum(amount) FILTER (figure = 'facility_energy_j') AS facility_energy_j,
        sum(amount) FILTER (figure = 'facility_emissions_g') AS facility_emissions_g,
        sum(amount) FILTER (figure = 'facility_energy_cost') AS facility_energy_cost
    FROM parts WHERE NOT EXISTS (FROM _unmetered) GROUP BY framework, job
)
SELECT framework, job, h.kind, e.energy_j, idle_energy_j,
    printf('%.12g', COLUMNS('emissions|cost|facility'))::DOUBLE
FROM held h JOIN job_energy e USING (framework, job) LEFT JOIN sums USING (framework, job)
ORDER BY h.seq
