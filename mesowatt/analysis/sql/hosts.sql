-- table agents: one row for each agent, in the order of the offers
SELECT a.host, a.power_class, a.cpus, a.mem, a.gpus, a.gpu_model, a.power, a.watts, a.idle_watts,
    coalesce(a.device_power['gpu_max_watts'] - a.device_power['gpu_idle_watts'], 0) AS gpu_watts,
    a.price_per_hour, a.t AS joined, coalesce(e.t, run_end()) AS "left",
    coalesce(e.reason, 'run ended') = 'run ended' AS stayed, a.seq
FROM agent_registered a LEFT JOIN instance_ended e USING (host)
ORDER BY a.seq

-- view host_allocation: what is held on each agent at the run's end, and the four ratios
WITH held AS (
    SELECT host, sum(cpus) AS cpus, sum(mem) AS mem, sum(gpus) AS gpus,
        list_unique(flatten(list(list_where(range(len(gpu_shares)), [s > 0 FOR s IN gpu_shares]))))
            AS touched
    FROM tasks WHERE released IS NULL GROUP BY host
)
SELECT host, a.cpus, a.mem, a.gpus,
    round(coalesce(h.cpus, 0), 3) AS cpus_held, round(coalesce(h.mem, 0), 3) AS mem_held,
    coalesce(h.touched, 0) AS gpus_touched, round(coalesce(h.gpus, 0), 3) AS gpus_held,
    cpus_held / nullif(a.cpus, 0) AS cpus_ratio, mem_held / nullif(a.mem, 0) AS mem_ratio,
    gpus_touched / nullif(a.gpus, 0) AS gpus_touched_ratio, gpus_held / nullif(a.gpus, 0) AS gpu_share_ratio
FROM agents a LEFT JOIN held h USING (host)
WHERE a.stayed
ORDER BY a.seq

-- view _allocation_changes: each change in what tasks hold, or in what the cluster has
WITH holds AS NOT MATERIALIZED (
    SELECT host, cpus, mem, gpus, watts, gpu_shares,
        unnest([launched, released]) AS t, unnest([1, -1]) AS sign
    FROM tasks
), members AS (
    SELECT *, unnest([joined, if(stayed, NULL, "left")]) AS t, unnest([1, -1]) AS sign FROM agents
), holders AS (
    SELECT t, sum(sign) AS change, sum(change) OVER (PARTITION BY host, device ORDER BY t) AS after
    FROM (
        SELECT host, t, sign, unnest(gpu_shares) AS part, unnest(range(len(gpu_shares))) AS device FROM holds
    )
    WHERE part > 0 AND t IS NOT NULL GROUP BY host, device, t
)
SELECT t, sign * cpus AS cpus_held, sign * mem AS mem_held, sign * gpus AS gpus_held,
    sign * watts AS watts_held
FROM holds WHERE t IS NOT NULL
UNION ALL BY NAME
SELECT t, sign * cpus AS cpus, sign * mem AS mem, sign * gpus AS gpus FROM members WHERE t IS NOT NULL
UNION ALL BY NAME
SELECT t, (after > 0)::INT - (after - change > 0)::INT AS gpus_touched FROM holders

-- table allocation: what tasks hold and what the cluster has, as a step function, with the four ratios
-- Amounts are added up as whole thousandths.
WITH levels AS (
    SELECT t, sum(coalesce(sum((1000 * COLUMNS(* EXCLUDE (t)))::BIGINT), 0)) OVER so_far / 1000,
        round(lead(t, 1, run_end()) OVER so_far - t, 6) AS seconds
    FROM _allocation_changes GROUP BY t
    WINDOW so_far AS (ORDER BY t ROWS UNBOUNDED PRECEDING)
)
SELECT t, seconds, cpus, mem, gpus, cpus_held, mem_held, gpus_touched, gpus_held, watts_held,
    cpus_held / nullif(cpus, 0) AS cpus_ratio, mem_held / nullif(mem, 0) AS mem_ratio,
    gpus_touched / nullif(gpus, 0) AS gpus_touched_ratio, gpus_held / nullif(gpus, 0) AS gpu_share_ratio
FROM levels ORDER BY t

-- view allocation_tenths: the mean of the four ratios in each tenth of `span`
-- A change counts in part for its own tenth, and in full for those after it.
WITH changes AS (
    SELECT c.*, greatest(0, 10 * (t - start) / ("end" - start)) AS place
    FROM _allocation_changes c CROSS JOIN span WHERE t < "end" AND "end" > start
), shares AS (
    SELECT *, unnest([floor(place), floor(place) + 1]) AS tenth,
        unnest([floor(place) + 1 - place, place - floor(place)]) AS share
    FROM changes
), sums AS (
    SELECT tenth, fsum(COLUMNS('cpus|mem|gpus') * share) FROM shares GROUP BY tenth
), means AS (
    SELECT n, round(coalesce(sum(COLUMNS('cpus|mem|gpus')), 0), 6) + 0
    FROM sums JOIN range(10) AS numbers(n) ON tenth <= n GROUP BY n
)
SELECT round(start + ("end" - start) * n / 10, 6) AS t, round(("end" - start) / 10, 6) AS seconds,
    cpus_held / nullif(cpus, 0) AS cpus_ratio, mem_held / nullif(mem, 0) AS mem_ratio,
    gpus_touched / nullif(gpus, 0) AS gpus_touched_ratio, gpus_held / nullif(gpus, 0) AS gpu_share_ratio
FROM means CROSS JOIN span ORDER BY n

-- table _host_totals: sums for each agent over `span`
WITH launched AS (
    SELECT host, count(*) AS tasks FROM tasks GROUP BY host
), worked AS (
    SELECT host, sum(cpus * (stop - start)) AS cpu_seconds FROM _intervals GROUP BY host
), crowded AS (
    SELECT agent, sum(until - t) AS busy_s, sum(if(tasks > 1, until - t, 0)) AS shared_s,
        sum(tasks * (until - t)) AS task_seconds, max(tasks) AS max_tasks
    FROM _concurrency GROUP BY agent
), drawn AS (
    SELECT agent, sum(watts * (until - t)) AS energy_j, max(watts) AS peak_watts
    FROM _power_in_span GROUP BY agent
), used AS (
    SELECT host, sum(energy_j) AS task_energy_j FROM tasks JOIN _task_energy USING (seq) GROUP BY host
)
SELECT a.seq, a.host, a.power_class, a.cpus, a.host IN (FROM _unmetered) AS unknown,
    greatest(0, least(a.left, s.end) - greatest(a.joined, s.start)) AS seconds,
    coalesce(tasks, 0) AS tasks, if(unended() = 'unknown', NULL, coalesce(cpu_seconds, 0)) AS cpu_seconds,
    if(unended() = 'unknown', NULL, coalesce(busy_s, 0)) AS busy_s,
    if(unended() = 'unknown', NULL, coalesce(shared_s, 0)) AS shared_s,
    task_seconds, max_tasks, energy_j, peak_watts,
    if(unended() = 'unknown', NULL, energy_j - coalesce(task_energy_j, 0)) AS idle_energy_j
FROM agents a CROSS JOIN span s
LEFT JOIN launched USING (host) LEFT JOIN worked USING (host) LEFT JOIN used USING (host)
LEFT JOIN crowded c ON c.agent = a.seq LEFT JOIN drawn d ON d.agent = a.seq

-- view hosts: results for each agent, with its degree of co-location
SELECT host, power_class, tasks, cpu_seconds / nullif(cpus * seconds, 0) AS utilization,
    busy_s, shared_s, task_seconds / busy_s AS mean_tasks, max_tasks,
    energy_j, round(idle_energy_j, 6) AS idle_energy_j, energy_j / seconds AS mean_watts, peak_watts
FROM _host_totals ORDER BY seq

-- view classes: results for each power class
SELECT power_class, count(*) AS hosts, sum(tasks) AS tasks,
    sum(cpu_seconds) / nullif(sum(cpus * seconds), 0) AS utilization,
    sum(task_seconds) / sum(busy_s) AS mean_tasks,
    if(bool_or(unknown), NULL, sum(energy_j)) AS energy_j,
    if(bool_or(unknown), NULL, round(sum(idle_energy_j), 6)) AS idle_energy_j
FROM _host_totals GROUP BY power_class ORDER BY power_class
