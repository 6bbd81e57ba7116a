-- table _attempts: each attempt's launch and start and, if it was given up, when that was and when it ceased to run
SELECT framework, job, attempt, min(launched) AS launched, min(start) AS start, any_value(a.t) AS given_up,
    if(min(start) IS NULL, NULL, least(max(coalesce("end", a.t)), any_value(a.t))) AS stop
FROM tasks LEFT JOIN attempt_ended a USING (framework, job, attempt)
GROUP BY framework, job, attempt

-- view _lives: the times from which a job's wait is cut into stretches
SELECT j.framework, j.job, j.submit, j.ready, coalesce(j.start, u.t, c.t, e.t, run_end()) AS until, j.wait, a.attempts
FROM jobs j
LEFT JOIN (
    SELECT framework, job, list(row(attempt, launched, start, stop, given_up) ORDER BY attempt) AS attempts
    FROM _attempts GROUP BY ALL
) a USING (framework, job)
LEFT JOIN (SELECT framework, job, min(t) AS t FROM job_ended WHERE state <> 'finished' GROUP BY ALL) e USING (framework, job)
LEFT JOIN (SELECT framework, unnest(jobs) AS job, t FROM jobs_unplaced) u USING (framework, job)
LEFT JOIN (FROM jobs_unplaced WHERE up_to > 0) c
    ON c.framework = j.framework AND c.name = entry_name(j.job) AND j.state = 'unplaced'
