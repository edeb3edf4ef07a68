# shellcheck shell=sh disable=SC2015,SC2034,SC2154 # The parts share variables.

# pin SELECTOR CPUS: whatever matches may run on any of these CPUs.
pin() {
    spreading=''
    claim_matches "$@"
}

# The same, but one CPU each, round robin.
spread() {
    spreading=yes
    claim_matches "$@"
}

# A selector sets $slots: a word for each turn of a spread, which holds one or more IRQs or threads joined by +.
claim_matches() {
    selector=$1 kind=${1%%:*} name=${1#*:} part='' which='' slots='' size=0 why_absent=''
    shift
    cpus=$*
    [ "$cpus" = any ] || check_cpus "$cpus"
    # As the kernel spells it, so that the two can be compared.
    case $spreading:$cpus in :*[,-]*) filter_cpus "${online:-$cpus}" in "$cpus" && cpus=$cpu_list ;; esac
    case $name in */*) part=${name#*/} ;; esac
    case $part in *:*) decode_word "${part#*:}" && which=$word ;; vfio) kind=vfio ;; esac
    decode_word "${name%%/*}"
    "select_$kind" "$word" "${part%%:*}" "$which"
    [ "$size" != 0 ] || { is_absent "$selector matches nothing$why_absent" && return; }
    selectors=$((selectors + 1))
    eval "selector_$selectors=\$selector"
    to_any=''
    [ "$cpus" != any ] || { unpinned_cpus && cpus=$cpu_list to_any=yes; }
    set --
    for slot in $slots; do
        given=$cpus
        if [ -n "$spreading" ]; then
            # shellcheck disable=SC2086 # numbers
            [ $# != 0 ] || { expand_cpus "$cpus" && set -- $each_cpu; }
            given=$1
            shift
        fi
        while claim_hop "${slot%%+*}" && [ "$slot" != "${slot#*+}" ]; do slot=${slot#*+}; done
    done
}

# found_hop JOINER KEY KNOB ID LABEL WHY_UNMOVABLE. A key is i and an IRQ's number, or t and a thread's id.
found_hop() {
    slots=$slots$1$2 size=$((size + 1))
    plain_word "$5"
    eval "knob_$2=\$3 id_$2=\$4 label_$2=\$word stuck_$2=\$6"
}

# Where selectors overlap, the one that matches fewer things wins, and a tie is an error.
claim_hop() {
    eval "best=\${size_$1:-}"
    [ -n "$best" ] || claimed="$claimed $1"
    if [ -z "$best" ] || [ "$size" -lt "$best" ]; then
        eval "size_$1=$size cpus_$1=$given any_$1=$to_any by_$1=$selectors rival_$1=''"
    elif [ "$size" = "$best" ]; then
        eval "rival_$1=\$selector"
    fi
}

recall_hop() {
    knob='' id='' label='' stuck='' fence='' given='' to_any='' by='' rival=''
    eval "knob=\$knob_$1 id=\$id_$1 label=\$label_$1 stuck=\$stuck_$1 fence=\${fence_$1:-}"
    eval "given=\$cpus_$1 to_any=\$any_$1 by=\$by_$1 rival=\$rival_$1"
    eval "selector=\${selector_$by:-}"
}

settle_claims() {
    for key in $claimed; do
        recall_hop "$key"
        [ -z "$rival" ] || fail_with "$selector and $rival both match $label, and neither is more specific"
        eval "members_$by=\$((members_$by + 1))"
    done
}

# Knobs of IRQs and threads also take `move ID CPUS LABEL`.
# A group skips its unmovable members. A selector with no others is an error.
move_claimed() {
    for key in $claimed; do
        recall_hop "$key"
        [ -n "$stuck" ] || "$knob" move "$id" "$given" "$label"
        [ -n "$stuck" ] || continue
        eval "[ $by = 0 ] || [ \$((members_$by -= 1)) != 0 ]" || fail_with "cannot move $label: $stuck"
        note_that "${selector:-clearing $cleared} skips $label: $stuck"
    done
}

# is_in_place NOW WANTED. For "any", a wider mask will do.
is_in_place() {
    [ "$1" = "$2" ] || { [ -n "$to_any" ] && filter_cpus "$2" outside "$1" && [ -z "$cpu_list" ]; }
}

clear_cpus() {
    check_cpus "$1"
    cleared=$1
}

# Claims whatever may run on the cleared CPUs and is not pinned by the layout.
claim_bystanders() {
    unpinned_cpus
    filter_cpus "$cpu_list" outside "$cleared"
    refuge=$cpu_list cleared_last='' size=0 to_any='' selectors=0 staying=0
    [ -n "$refuge" ] || fail_with "clearing $cleared leaves no CPU for everything else"
    read -r line </proc/irq/default_smp_affinity
    if cpus_of_mask "$line" && without_cleared "$cpu_list"; then
        mask_of "$remaining"
        change_knob mask_knob /proc/irq/default_smp_affinity "$mask" 'default IRQ affinity'
    fi
    numbers_in /proc/irq/
    for number in $numbers; do
        eval "[ -z \"\${size_i$number:-}\" ]" || continue
        read_irq "$number" && read_line "/proc/irq/$number/smp_affinity_list" || continue
        without_cleared "$line" || continue
        found_irq ' ' "$number"
        claim_bystander "i$number" "$remaining"
    done
    for task in /proc/[0-9]*/task/[0-9]*; do
        eval "[ -z \"\${size_t${task##*/}:-}\" ]" || continue
        read_task "$task" || continue
        # A vhost thread is the kernel's before Linux 6.4, but it does a VM's work.
        case $is_kernels:$task_name in 0:* | *:vhost-[0-9]* | *:kvm-pit/*) ;; *) continue ;; esac
        read_allowed "$task" && without_cleared "$allowed" || continue
        case $task_name in pmd-c*) note_that "thread ${task##*/} stays: Open vSwitch places its PMD threads" && continue ;; esac
        read_cpuset "$task"
        filter_cpus "$remaining" in "${cpuset:-$remaining}"
        found_thread "$task" "$task_name ${task##*/}"
        claim_bystander "t${task##*/}" "$cpu_list"
    done
    [ "$staying" = 0 ] || note_that "$staying IRQs and threads cannot leave $cleared: kernel-managed, or held by a cpuset"
}

claim_bystander() {
    eval "stuck=\$stuck_$1"
    given=$2 slots=''
    if [ -n "$given" ] && [ -z "$stuck" ]; then claim_hop "$1"; else staying=$((staying + 1)); fi
}

# Sets $remaining, or fails if the list holds no cleared CPU.
without_cleared() {
    if [ "$1" != "$cleared_last" ]; then
        cleared_last=$1 remaining=''
        filter_cpus "$cleared" in "$1"
        [ -n "$cpu_list" ] || return 1
        filter_cpus "$online" in "$1"
        filter_cpus "$cpu_list" outside "$cleared"
        remaining=${cpu_list:-$refuge}
    fi
    [ -n "$remaining" ]
}
