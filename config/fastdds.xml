<?xml version="1.0" encoding="UTF-8"?>
<!--
  Fast DDS's own shared-memory segment is 0.5 MB, smaller than one image or cloud, and best-effort
  messages then get lost. The publisher's segment is the one that counts, so give drivers this profile too.
  Each process takes a segment from /dev/shm: at 16 MB, the node and two drivers fit in Docker's default 64 MB.
  It declares no network transport: ROS adds those, and so keeps to ROS_AUTOMATIC_DISCOVERY_RANGE.
-->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_shared_memory</transport_id>
      <type>SHM</type>
      <segment_size>16777216</segment_size>
      <port_queue_capacity>4096</port_queue_capacity>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="large_messages" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>large_shared_memory</transport_id>
      </userTransports>
      <useBuiltinTransports>true</useBuiltinTransports>
    </rtps>
  </participant>
</profiles>
