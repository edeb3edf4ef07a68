// Two idle states for each CPU. Both are of type 1: a deeper type would spin, and booting would take minutes.
DefinitionBlock ("", "SSDT", 2, "TUITUN", "IDLE", 1)
{
    Name (IDLE, Package ()
    {
        2,
        Package () { ResourceTemplate () { Register (FFixedHW, 0, 0, 0) }, 1, 1, 1000 },
        Package () { ResourceTemplate () { Register (FFixedHW, 0, 0, 0) }, 1, 18, 500 }
    })
    External (\_SB.CPUS.C000, ProcessorObj)
    External (\_SB.CPUS.C001, ProcessorObj)
    External (\_SB.CPUS.C002, ProcessorObj)
    External (\_SB.CPUS.C003, ProcessorObj)
    External (\_SB.CPUS.C004, ProcessorObj)
    External (\_SB.CPUS.C005, ProcessorObj)
    External (\_SB.CPUS.C006, ProcessorObj)
    External (\_SB.CPUS.C007, ProcessorObj)
    Method (\_SB.CPUS.C000._CST) { Return (\IDLE) }
    Method (\_SB.CPUS.C001._CST) { Return (\IDLE) }
    Method (\_SB.CPUS.C002._CST) { Return (\IDLE) }
    Method (\_SB.CPUS.C003._CST) { Return (\IDLE) }
    Method (\_SB.CPUS.C004._CST) { Return (\IDLE) }
    Method (\_SB.CPUS.C005._CST) { Return (\IDLE) }
    Method (\_SB.CPUS.C006._CST) { Return (\IDLE) }
    Method (\_SB.CPUS.C007._CST) { Return (\IDLE) }
}
