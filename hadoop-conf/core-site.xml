<?xml version="1.0" encoding="UTF-8"?>
<!-- Common settings of a test cluster. The sandbox adds addresses and folders to each site file. -->
<configuration>
  <!-- Daemons start together, so one often calls another that is not listening yet. -->
  <property>
    <name>ipc.client.connect.retry.interval</name>
    <value>250</value>
  </property>
  <property>
    <name>ipc.client.connect.max.retries</name>
    <value>40</value>
  </property>
</configuration>
