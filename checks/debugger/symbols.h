// Finds symbols in the code object that a URI names.
#pragma once

#include <elf.h>
#include <string.h>

#include "tracee.h"

// The caller frees the image.
static char *read_code_object(const char *uri) {
  char path[4096];
  long pid, offset, size;
  int file = -1;
  if (sscanf(uri, "memory://%ld#offset=%li&size=%li", &pid, &offset, &size) == 3 && pid == tracee.pid) {
    file = dup(tracee.memory);
  } else if (sscanf(uri, "file://%4095[^#]#offset=%li&size=%li", path, &offset, &size) == 3) {
    char *to = path;
    for (char *from = path; *from; from++, to++) {
      *to = *from;
      if (*from == '%' && sscanf(from + 1, "%2hhx", (unsigned char *)to) == 1) from += 2;
    }
    *to = 0;
    file = open(path, O_RDONLY);
  }
  if (file < 0) fail(__FILE__, __LINE__, uri, "cannot be opened");
  char *image = malloc(size);
  EXPECT(pread(file, image, size, offset) == size && memcmp(image, ELFMAG, SELFMAG) == 0);
  EXPECT(((Elf64_Ehdr *)image)->e_machine == EM_AMDGPU);
  close(file);
  return image;
}

// Its size is 0 if there is none.
static Elf64_Sym find_symbol(const char *image, const char *name) {
  const Elf64_Ehdr *header = (const void *)image;
  const Elf64_Shdr *sections = (const void *)(image + header->e_shoff);
  for (const Elf64_Shdr *table = sections; table < sections + header->e_shnum; table++) {
    const Elf64_Sym *symbols = (const void *)(image + table->sh_offset);
    for (size_t index = 0; table->sh_type == SHT_SYMTAB && index < table->sh_size / sizeof *symbols; index++)
      if (strcmp(image + sections[table->sh_link].sh_offset + symbols[index].st_name, name) == 0) return symbols[index];
  }
  return (Elf64_Sym){0};
}
