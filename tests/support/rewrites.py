"""Models that can be rewritten."""

from tests.support.programs import function, matmul

# K has one divisor that suits, and the softmax's name shifts with the split.
MODEL = function(
    "main",
    {"a": "8x160xf32", "b": "160x8xf32"},
    f"""{matmul("p", "a", "b", 8, 8, 160)}
  %h = math.tanh %p : tensor<8x8xf32>
  %e = tensor.empty() : tensor<8x8xf32>
  %out = linalg.softmax dimension(1) ins(%h : tensor<8x8xf32>)
      outs(%e : tensor<8x8xf32>) -> tensor<8x8xf32>""",
    "out",
    "8x8xf32",
)
# The front end transposes and broadcasts the weights, and the tanh must stay a dispatch of its own.
LINEAR = """
!x = !torch.vtensor<[2,5,19],f32>
!w = !torch.vtensor<[7,19],f32>
!b = !torch.vtensor<[7],f32>
!y = !torch.vtensor<[2,5,7],f32>
func.func @main(%x: !x, %w: !w, %b: !b) -> !y {
  %h = torch.aten.tanh %x : !x -> !x
  %y = torch.aten.linear %h, %w, %b : !x, !w, !b -> !y
  return %y : !y
}"""
