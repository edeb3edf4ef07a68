# A whole guest in 64 KiB of BIOS: Linux takes minutes to boot under KVM under emulation.
# Every vCPU counts the ticks of its own timer, in a word at TICKS + 4 * its APIC id. Between ticks it halts or, if BUSY
# is defined, spins.
        .code16
        .set SEGMENT, 0xf000
        .set TICKS, 0x500
        .set TIMER_VECTOR, 0x20
        .set APIC_BASE, 0x1b
        .set APIC_ID, 0x802
        .set APIC_EOI, 0x80b
        .set APIC_SPURIOUS, 0x80f
        .set APIC_COMMAND, 0x830
        .set APIC_TIMER, 0x832
        .set APIC_TIMER_COUNT, 0x838
        .set APIC_TIMER_DIVIDE, 0x83e

        .macro set register, value
        mov $\register, %ecx
        mov $\value, %eax
        xor %edx, %edx
        wrmsr
        .endm

start:  mov $APIC_BASE, %ecx
        rdmsr
        mov %eax, %esi
        or $0xc00, %eax                         # x2APIC, which real mode can reach
        wrmsr
        set APIC_SPURIOUS, 0x1ff
        test $0x100, %esi                       # only the first vCPU starts the others
        jz count
        movl $(SEGMENT << 16 | (tick - start)), 4 * TIMER_VECTOR
        set APIC_COMMAND, 0xc4500               # INIT
        set APIC_COMMAND, (0xc4600 | SEGMENT >> 8)

count:  mov $APIC_ID, %ecx
        rdmsr
        imul $4, %ax, %bx
        imul $64, %ax, %sp
        add $0x1000, %sp
        set APIC_TIMER_DIVIDE, 0xb              # count nanoseconds
        set APIC_TIMER, (0x20000 | TIMER_VECTOR)
        set APIC_TIMER_COUNT, 50000000
        sti
idle:
        .ifndef BUSY
        hlt
        .endif
        jmp idle

tick:   incl TICKS(%bx)
        set APIC_EOI, 0
        iret

        .org 0xfff0                             # where a CPU begins after a reset
        ljmp $SEGMENT, $0
        .org 0x10000
