<?xml version="1.0" encoding="UTF-8"?>
<!-- HDFS with one DataNode. -->
<configuration>
  <property>
    <name>dfs.replication</name>
    <value>1</value>
  </property>

  <!-- No other DataNode will report, so there is nothing to wait for after a restart. -->
  <property>
    <name>dfs.namenode.safemode.extension</name>
    <value>0</value>
  </property>
  <property>
    <name>dfs.heartbeat.interval</name>
    <value>1</value>
  </property>

  <!-- The DataNode is reached at the host it declares, which is not the address that its calls come from. -->
  <property>
    <name>dfs.client.use.datanode.hostname</name>
    <value>true</value>
  </property>
  <property>
    <name>dfs.namenode.datanode.registration.ip-hostname-check</name>
    <value>false</value>
  </property>
</configuration>
