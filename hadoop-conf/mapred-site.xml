<?xml version="1.0" encoding="UTF-8"?>
<!-- MapReduce, set up to be a fair baseline: tasks keep the JVM's own compiler and collector. -->
<configuration>
  <property>
    <name>mapreduce.framework.name</name>
    <value>yarn</value>
  </property>

  <!-- Three nodes hold a master and five tasks. Hadoop gives each task 80% of its container as heap. -->
  <property>
    <name>yarn.app.mapreduce.am.resource.mb</name>
    <value>1024</value>
  </property>
  <property>
    <name>yarn.app.mapreduce.am.command-opts</name>
    <value>-Xmx768m</value>
  </property>
  <property>
    <name>mapreduce.map.memory.mb</name>
    <value>1024</value>
  </property>
  <property>
    <name>mapreduce.reduce.memory.mb</name>
    <value>1024</value>
  </property>
  <property>
    <name>mapreduce.task.io.sort.mb</name>
    <value>256</value>
  </property>

  <!-- The defaults, of 1 to 5 s, would add idle time to every job. -->
  <property>
    <name>yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms</name>
    <value>200</value>
  </property>
  <property>
    <name>mapreduce.client.progressmonitor.pollinterval</name>
    <value>200</value>
  </property>
  <property>
    <name>mapreduce.client.completion.pollinterval</name>
    <value>200</value>
  </property>
</configuration>
