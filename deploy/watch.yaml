# Settings for `yarn-grass watch --config watch.yaml`, each at its default.
# YARN_GRASS_<NAME> beats this file (a list is then written with commas), and a flag beats both.
version: 1

# --- The cluster. Left empty, it is found from HADOOP_CONF_DIR.
resource_manager:          # its web address, such as http://rm.example.com:8088
user:                      # who to be on the cluster; by default, the user that runs the service
request_timeout: 30s

# --- The service
interval: 3s               # between polls of a job; longer for one of over 2,500 tasks
listen:                    # PORT (on loopback) or HOST:PORT, for the page, /healthz, /metrics and /slow-hosts;
                           # there is no login, so whoever can reach it sees the names of jobs and Spark stages
request_budget: 10         # requests a second, in all; or `unlimited`
slow_reply: 1s             # the budget shrinks in step once the ResourceManager is slower than this, to a tenth at least
record_limit: 64MiB        # for --record FILE, with FILE.1 to FILE.3

# --- Verdicts
late_factor: 2             # a task is late if it is heading for this many times its peers' time
late_by: 20s               # and for this much more than it; no younger task is judged; half of it in Spark and Tez
stall_after: 20s           # progress and counters frozen this long; keep it over 3 times Hadoop's report interval (6 s)
skew_factor: 1.5           # a late task at a normal rate is skewed with this many times its peers' input
accepted_for: 30s          # an application is stuck after this long in ACCEPTED
slow_node_tasks: 2         # the fewest late tasks that make a node slow; they must also be beyond chance
slow_node_window: 30m      # how long a late task counts against its node
state_file:                # where that is remembered across restarts; by default, in the cache folder
slow_hosts_file:           # a list of the slow hosts, one a line, kept up to date; --slow-hosts sets this
launch_cost: 5s            # what starting a task costs here, which Hadoop does not report
launch_share: 25%          # a job is told to group its tasks once launches take this much of its slot time

# --- Kills. None is sent without --act.
kill_margin: 2             # before the switching point, the time left must be this many times a relaunch's
kill_polls: 2              # on this many polls running
kill_reducers: false       # a killed reducer must fetch all its input again; --reducers sets this
check_hdfs: true           # none while the NameNode is silent or in safe mode, or half the DataNodes are silent
kills_per_task: 2          # these two count every killed attempt that the job has, whoever killed it,
kills_per_job: 10          # so a restart or a second watcher resets nothing
kills_per_minute: 6        # for this watcher, over all jobs

# Lists of patterns, as in [etl, "nightly-*"]. A job is matched by its name or id, and a queue by its
# name or any parent's. A deny list wins. Each allow list that is not empty must match.
allow_owners: []
allow_queues: []
allow_jobs: []
deny_owners: []
deny_queues: []
deny_jobs: []

# A job that sets mapreduce.map.speculative=false, or has no output folder, may write to a database or a service,
# and a relaunch would write twice. Such a job gets advice only, unless it is named here.
override_speculation: []
