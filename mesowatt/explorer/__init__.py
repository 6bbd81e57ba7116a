"""`mesowatt view`: a web page on stored and live runs, made from their traces alone.

hosts, work, offers         fold a trace's lines into columns
power, schedule             derive from those what the SQL views hold, in milliseconds
panels, timeline, jobs, instant, metrics, questions         answer the page
run, catalogue, access, server                              keep runs up to date, and serve them
"""
