<?xml version="1.0" encoding="UTF-8"?>
<!-- One queue, which one user may fill. -->
<configuration>
  <property>
    <name>yarn.scheduler.capacity.root.queues</name>
    <value>default</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.default.capacity</name>
    <value>100</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.default.maximum-capacity</name>
    <value>100</value>
  </property>

  <!-- Lets one user go past the queue's share when other queues are added. -->
  <property>
    <name>yarn.scheduler.capacity.root.default.user-limit-factor</name>
    <value>100</value>
  </property>

  <!-- At the default of 0.1, so small a cluster runs one application at a time. -->
  <property>
    <name>yarn.scheduler.capacity.maximum-am-resource-percent</name>
    <value>0.5</value>
  </property>
</configuration>
