// Reads an image of memory, makes the kernel calls that it lists, and writes it back.
//
// Standard input holds three 64-bit words and then the image: its size, the size of the code with
// which it starts, and the offset of the calls. A call is a list of words: the number of tasks, the
// offsets of the kernel and of its scratch, the numbers of buffers and of parameters, the buffers'
// offsets, and the parameters. A call of no tasks ends the list.
typedef long Word;
typedef int Kernel(Word* buffers, Word* parameters, char* scratch, Word begin, Word end,
                   void* imports);

enum { kRead = 63, kWrite = 64, kExit = 93, kMap = 222, kProtect = 226 };
enum { kReadWrite = 3, kReadExecute = 5, kPrivateAnonymous = 0x22 };

static Word system_call(Word number, Word a, Word b, Word c, Word d) {
  register Word x8 __asm__("x8") = number;
  register Word x0 __asm__("x0") = a;
  register Word x1 __asm__("x1") = b;
  register Word x2 __asm__("x2") = c;
  register Word x3 __asm__("x3") = d;
  register Word x4 __asm__("x4") = -1;
  register Word x5 __asm__("x5") = 0;
  __asm__ volatile("svc 0"
                   : "+r"(x0)
                   : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                   : "memory");
  return x0;
}

static void require(int condition) {
  if (!condition) system_call(kExit, 1, 0, 0, 0);
}

static void transfer(Word call, Word descriptor, void* data, Word bytes) {
  for (Word done = 0; done < bytes;) {
    const Word moved = system_call(call, descriptor, (Word)data + done, bytes - done, 0);
    require(moved > 0);
    done += moved;
  }
}

void _start(void) {
  struct {
    Word bytes, code_bytes, calls;
  } header;
  transfer(kRead, 0, &header, sizeof(header));
  char* image = (char*)system_call(kMap, 0, header.bytes, kReadWrite, kPrivateAnonymous);
  transfer(kRead, 0, image, header.bytes);
  require(system_call(kProtect, (Word)image, header.code_bytes, kReadExecute, 0) == 0);
  for (Word* call = (Word*)(image + header.calls); call[0] != 0; call += 5 + call[3] + call[4]) {
    Word* buffers = call + 5;
    for (Word i = 0; i < call[3]; ++i) buffers[i] += (Word)image;
    Kernel* kernel = (Kernel*)(image + call[1]);
    require(kernel(buffers, buffers + call[3], image + call[2], 0, call[0], 0) == 0);
  }
  transfer(kWrite, 1, image, header.bytes);
  system_call(kExit, 0, 0, 0, 0);
}
