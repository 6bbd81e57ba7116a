-- table agents: one row for each agent, in the order of the offers
SELECT a.host, a.power_class, a.cpus, a.mem, a.gpus, a.gpu_model, a.power, a.watts, a.idle_watts,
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
