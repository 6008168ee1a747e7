/* Makes a newer x86-64 CPU look like a plain AVX2 one to every library in a process, ours and stock's.
 *
 *   gcc -O2 -shared -fPIC -o avx2_only.so benchmarks/avx2_only.c
 *   LD_PRELOAD=$PWD/avx2_only.so COMMAND
 *
 * Linux can trap the CPUID instruction (the cpuid_fault flag in /proc/cpuinfo). The handler emulates it,
 * without AVX-512, VNNI, bfloat16 and AMX. Caches and clock speed remain those of the real CPU.
 */
#define _GNU_SOURCE
#include <asm/prctl.h>
#include <cpuid.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

static void emulate_cpuid(int number, siginfo_t *info, void *context) {
  greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
  if (info->si_code != SI_KERNEL || *(unsigned short *)registers[REG_RIP] != 0xa20f) {
    signal(number, SIG_DFL); /* This is a real fault, which now happens again and ends the process. */
    return;
  }
  unsigned leaf = registers[REG_RAX], subleaf = registers[REG_RCX], a, b, c, d;
  syscall(SYS_arch_prctl, ARCH_SET_CPUID, 1);
  __cpuid_count(leaf, subleaf, a, b, c, d);
  syscall(SYS_arch_prctl, ARCH_SET_CPUID, 0);
  if (leaf == 7 && subleaf == 0) b &= ~0xdc230000u, c &= ~0x00005942u, d &= ~0x03c0010cu;
  if (leaf == 7 && subleaf == 1) a = b = c = d = 0;
  registers[REG_RAX] = a, registers[REG_RBX] = b, registers[REG_RCX] = c, registers[REG_RDX] = d;
  registers[REG_RIP] += 2;
}

__attribute__((constructor)) static void trap_cpuid(void) {
  sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = emulate_cpuid, .sa_flags = SA_SIGINFO}, NULL);
  if (syscall(SYS_arch_prctl, ARCH_SET_CPUID, 0)) perror("avx2_only: cannot trap CPUID"), _exit(1);
}
