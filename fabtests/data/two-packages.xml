<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE topology SYSTEM "hwloc2.dtd">
<topology version="2.0">
 <object type="Machine" os_index="0" cpuset="0xf" complete_cpuset="0xf" nodeset="0xf" complete_nodeset="0xf" allowed_cpuset="0xf" allowed_nodeset="0xf">
  <object type="Package" os_index="0" cpuset="0x5" complete_cpuset="0x5" nodeset="0x3" complete_nodeset="0x3">
   <object type="Group" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1" kind="1001">
    <object type="NUMANode" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1"/>
    <object type="PU" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1"/>
    <object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[10-1a]">
     <object type="PCIDev" pci_busid="0000:10:00.0" pci_type="0200 [0000:0000] [0000:0000] 00">
      <object type="OSDev" name="rail0" osdev_type="2"/>
     </object>
     <object type="Bridge" bridge_type="1-1" depth="1" bridge_pci="0000:[19-1a]" pci_busid="0000:10:01.0" pci_type="0604 [0000:0000] [0000:0000] 00">
      <object type="PCIDev" pci_busid="0000:19:00.0" pci_type="0200 [0000:0000] [0000:0000] 00">
       <object type="OSDev" name="rail1" osdev_type="2"/>
      </object>
      <object type="PCIDev" pci_busid="0000:1a:00.0" pci_type="0302 [0000:0000] [0000:0000] 00"/>
     </object>
    </object>
   </object>
   <object type="Group" cpuset="0x4" complete_cpuset="0x4" nodeset="0x2" complete_nodeset="0x2" kind="1001">
    <object type="NUMANode" os_index="1" cpuset="0x4" complete_cpuset="0x4" nodeset="0x2" complete_nodeset="0x2"/>
    <object type="PU" os_index="2" cpuset="0x4" complete_cpuset="0x4" nodeset="0x2" complete_nodeset="0x2"/>
    <object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[40-40]">
     <object type="PCIDev" pci_busid="0000:40:00.0" pci_type="0200 [0000:0000] [0000:0000] 00">
      <object type="OSDev" name="rail2" osdev_type="2"/>
     </object>
    </object>
   </object>
  </object>
  <object type="Package" os_index="1" cpuset="0xa" complete_cpuset="0xa" nodeset="0xc" complete_nodeset="0xc">
   <object type="Group" cpuset="0x2" complete_cpuset="0x2" nodeset="0x4" complete_nodeset="0x4" kind="1001">
    <object type="NUMANode" os_index="2" cpuset="0x2" complete_cpuset="0x2" nodeset="0x4" complete_nodeset="0x4"/>
    <object type="PU" os_index="1" cpuset="0x2" complete_cpuset="0x2" nodeset="0x4" complete_nodeset="0x4"/>
   </object>
   <object type="Group" cpuset="0x8" complete_cpuset="0x8" nodeset="0x8" complete_nodeset="0x8" kind="1001">
    <object type="NUMANode" os_index="3" cpuset="0x8" complete_cpuset="0x8" nodeset="0x8" complete_nodeset="0x8"/>
    <object type="PU" os_index="3" cpuset="0x8" complete_cpuset="0x8" nodeset="0x8" complete_nodeset="0x8"/>
    <object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[90-90]">
     <object type="PCIDev" pci_busid="0000:90:00.0" pci_type="0200 [0000:0000] [0000:0000] 00">
      <object type="OSDev" name="rail3" osdev_type="2"/>
     </object>
    </object>
   </object>
  </object>
 </object>
</topology>
