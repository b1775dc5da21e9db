"""Lines of shape files, with what they mean. The shapes are worked out from the tools' sources."""

CONV = "MIOpenDriver convfp16 -n 2 -c 8 -H 14 -W 12 -k 16 -y 3 -x 3"
SAME_CONV = "conv:2x14x12x8,filters=16,kernel=3,f16"
LT = "hipblaslt-bench -m 64 -n 32 -k 16"
ROC = "rocblas-bench -m 64 -n 32 -k 16"
CK_SIZES = "2 2 4 8 3 3 1 14 12 2 1 1 1 1 0 2 0"  # two axes, 2 groups, 4 images, K = 8, C = 3
CK_CONV = "conv:4x14x12x6,filters=16,kernel=3x1,stride=2x1,pad=1x0,pad-end=2x0,groups=2"

MEANINGS = {
    "conv -F 1": "conv:100x32x32x3,filters=32,kernel=3,f32,nchw",
    f"{CONV} -F 0": " ".join(
        f"{SAME_CONV},nchw,{way}" for way in ("fwd", "bwd-data", "bwd-weight")
    ),
    f"{CONV} --forw 6": f"{SAME_CONV},nchw,bwd-data {SAME_CONV},nchw,bwd-weight",
    f"{CONV} -F 1 -p 1 -q 2 -u 2 -v 3 -l 1 -j 2 -g 4 -t 1 -S -1 --in_d 9": (
        f"{SAME_CONV},nchw,pad=1x2,stride=2x3,dilation=1x2,groups=4"
    ),
    f"{CONV} -F 1 -I NHWC -f NHWC -O NHWC -b 1": f"{SAME_CONV},nhwc,fhwc,bias",
    f"{CONV} -F 1 -I NHWC": f"{SAME_CONV},nhwc,fchw,result=nchw",
    f"{CONV} -F 1 -z same": f"{SAME_CONV},nchw,pad=1",
    f"{CONV} -F 1 -z same -p 1 -u 2": f"{SAME_CONV},nchw,pad=0x1,stride=2x1",
    f"{CONV} -F 1 -z valid -p 1": f"{SAME_CONV},nchw",
    f"{CONV} -F 1 -m trans -u 2 -v 2 -p 1 -Y 1 -O NHWC": (
        "conv:2x28x25x16,filters=8,kernel=3,stride=2,pad=1x0,nhwc,fchw,result=nchw,bwd-data"
    ),
    f"{CONV} -F 2 -m trans": "conv:2x16x14x16,filters=8,kernel=3,nchw,fwd",
    f"{CONV} -F 1 -_ 3 -! 6 -@ 2 -# 2 -$ 1 -I NDHWC -O NDHWC": (
        "conv:2x6x14x12x8,filters=16,kernel=2x3x3,stride=2x1x1,pad=1x0x0,nhwc,fchw"
    ),
    "convint8 -F 1 --spatial_dim 1 -n 2 -W 50 -x 5": "conv:2x50x3,filters=32,kernel=5,i8,nchw",
    "gemmfp16 --a_h 64 --a_w 16 --b_w 32 -v 1 -b 3": "gemm:3x64x32x16,f16,nt",
    "MIOpenDriver gemm -m 64 -n 32 -k 16 -C 1 -u 1 -B 1.0": "gemm:32x64x16,f32,nt,residual",
    LT: "gemm:32x64x16,f16,nn",
    LT.replace(" ", "\N{NO-BREAK SPACE}"): "gemm:32x64x16,f16,nn",
    f'{LT} --kernel_name "a b" --transA "T"': "gemm:32x64x16,f16,nt",
    '"./hipblaslt-bench" -m 64 -n 32 -k 16': "gemm:32x64x16,f16,nn",
    f'bash -c "{LT}" > log': "gemm:32x64x16,f16,nn",
    f"{LT} --transA T --lda 16 --ldb 16 --ldd 64": "gemm:32x64x16,f16,nt",
    f"{LT} --transB=T -r bf16_r --d_type f32_r": "gemm:32x64x16,bf16,tn,out=f32",
    f"{LT} --transA T --transB C --batch_count 4 --stride_a 0": "gemm:4x32x64x16,f16,tt",
    f"{LT} --batch_count 4 --any_stride --stride_a 1024 --stride_b 512 --stride_d 2048": (
        "gemm:4x32x64x16,f16,nn"
    ),
    f"{LT} --batch_count 4 --any_stride --stride_a 0 --batch_mode 1": "gemm:4x32x64x16,f16,nn",
    f"{LT} --any_stride --stride_a 0 --alphai 0.0 --bias_type f32_r": "gemm:32x64x16,f16,nn",
    "M,N,K,q_dtype_w\n64,32,16,torch.int8": "gemm:64x32x16,i8",
    "M,N,K,q_dtype_w\n64,32,16,torch.float8_e4m3fn": "gemm:64x32x16,f8e4m3fn",
    "M,N,K,q_dtype_a,q_dtype_w\n64,32,16,f8,bf8": "gemm:64x32x16,f8,rhs=bf8",
    f"{LT} --beta -1 --bias_vector --activation_type gelu --flush": (
        "gemm:32x64x16,f16,nn,bias,residual,gelu"
    ),
    f"{LT} --a_type f8_r --b_type bf8_r --d_type bf16_r --scaleA 2 --scaleB v": (
        "gemm:32x64x16,bf8,nn,rhs=f8,out=bf16,dequant"
    ),
    f"{LT} --a_type f8_fnuz_r --b_type f8_fnuz_r --scaleA 1": "gemm:32x64x16,f8e4m3fnuz,nn",
    "hipblaslt-bench -m 64 -n 1 -k 16 --ldb 999": "gemm:1x64x16,f16,nn",
    f"{ROC} -f gemm --batch_count 4": "gemm:32x64x16,f32,nn",
    f"{ROC} -f gemm_batched -r h --batch 4 --transposeA T": "gemm:4x32x64x16,f16,nt",
    f"{ROC} -f gemm_ex --a_type i8_r --b_type i8_r --d_type i32_r --compute_type i32_r": (
        "gemm:32x64x16,i8,nn"
    ),
    "rocblas-bench -f gemv -m 64 -n 32": "gemm:1x64x32,f32,nn",
    "rocblas-bench -f gemv -m 64 -n 32 --transposeA T --lda 64": "gemm:1x32x64,f32,nt",
    "${bench} -f gemm -m 64 -n 32 -k 16": "gemm:32x64x16,f32,nn",
    "$bench -m 64 -n 32 -k 16": "gemm:32x64x16,f16,nn",
    "-f gemm -r h -m 64 -n 32 -k 16": "gemm:32x64x16,f16,nn",
    '- { rocblas_function: "rocblas_hgemm", transA: "T", M: 64, N: 32, K: 16, beta: 1 }': (
        "gemm:32x64x16,f16,nt,residual"
    ),
    "- {function: matmul, M: 64, N: 32, K: 16, bias_vector: false, compute_type: c_f32_r}": (
        "gemm:32x64x16,f16,nn"
    ),
    "rocblas_sgemm,T,N,64,32,16,1,0x7f1,16,0x7f2,16,0,0x7f3,64": "gemm:32x64x16,f32,nt",
    "rocblas_gemm_strided_batched_ex,N,N,8,4,2,1,0x1,f16_r,8,16,0x2,f16_r,2,8,0,0x3,f32_r,8,32,"
    "0x4,f32_r,8,32,5,f32_r,0,0,none": "gemm:5x4x8x2,f16,nn,out=f32",
    "GemmTunableOp_Half_TN,tn_64_32_16,Gemm_Rocblas_1,0.1": "gemm:32x64x16,f16,nt",
    "GemmAndBiasTunableOp_float_NT,nt_64_32_16_ld_64_32_64": "gemm:32x64x16,f32,tn,bias",
    "GemmStridedBatchedTunableOp_BFloat16_NN,nn_64_32_16_B_4": "gemm:4x32x64x16,bf16,nn",
    "ScaledGemmTunableOp_Float8_e4m3fn_Float8_e5m2_BFloat16_TN,tn_64_32_16_rw_1_bias_BFloat16": (
        "gemm:32x64x16,f8e5m2,nt,rhs=f8e4m3fn,out=bf16,dequant,bias"
    ),
    "ckProfiler gemm 1 1 0 1 0 1 64 32 16 16 16 32": "gemm:64x32x16,f16,nt",
    "gemm_universal 7 0 0 1 0 1 64 32 16 -1 -1 -1 4": "gemm:64x32x16,f8,nn,out=bf16",
    "ckProfiler batched_gemm 2 2 0 1 0 1 64 32 16 64 32 32 1024 -1 -1 5": "gemm:5x64x32x16,bf16,tn",
    f"ckProfiler grouped_conv_fwd 2 1 0 0 1 0 1 {CK_SIZES}": f"{CK_CONV},bf16,nhwc,fhwc",
    f"ckProfiler grouped_conv_fwd 0 2 0 1 0 1 {CK_SIZES}": f"{CK_CONV},f32,nchw,fhwc",
    f"ckProfiler grouped_conv_bwd_data 1 3 0 1 0 1 {CK_SIZES} 1": f"{CK_CONV},nchw,bwd-data",
    f"ckProfiler grouped_conv_bwd_weight 2 2 0 1 0 1 {CK_SIZES} 4": (
        f"{CK_CONV},bf16,out=f32,nhwc,fhwc,bwd-weight"
    ),
    "GEMM:64x32x16, F32  # a note": "gemm:64x32x16,f32",
    "name,batch,m,n,k,layout,dtype\nup,2,64,32,16,tn,bf16": "gemm:2x64x32x16,bf16,tn",
    'M;N;K;bias;dtype;Out dtype\n64.0;"1 024";?;True;torch.float16;f32': (
        "gemm:64x1024x?,f16,out=f32,bias"
    ),
    "| M (tokens) | N | K |\n|---|---|---|\n| 6.4e+01 | 1.024 | 16 |": "gemm:64x1024x16",
    "12:00:01 [rank 3] gemm:64x32x16": "gemm:64x32x16",
    "n,oh,ow,c,kh,kw,f,stride\n2,7,6,8,3,1,16,2": "conv:2x15x11x8,filters=16,kernel=3x1,stride=2",
    "n,oh,ow,c,kernel,f,pad\n2,14,12,8,3,16,1": f"{SAME_CONV},pad=1",
    "n c h w k kernel layout direction\n2 8 14 12 16 3 nchw bwd-data": f"{SAME_CONV},nchw,bwd-data",
    "n,c,h,w,k,kernel,sh,conv_stride_w,ph,padding_w\n2,8,14,12,16,3,2,3,1,2": (
        f"{SAME_CONV},stride=2x3,pad=1x2"
    ),
    "n,c,height,width,k,r,s,u,v\n2,8,14,12,16,3,1,2,3": (
        "conv:2x14x12x8,filters=16,kernel=3x1,stride=2x3"
    ),
    "W,H,C,N,K,S,R,wstride,hstride\n12,14,8,2,16,3,3,3,2": f"{SAME_CONV},stride=2x3",
    'bs,c,h,w,f,kernel,stride,pad,transposed,pass\n2,8,14,12,16,3x3,"(2, 3)",[1],False,wgrad': (
        f"{SAME_CONV},stride=2x3,pad=1,bwd-weight"
    ),
    "n,c,w,f,kh,kw,direction\n2,8,12,16,1,3,Bwd_Data": "conv:2x12x8,filters=16,kernel=3,bwd-data",
    f"{LT} --transposeA T --solution_index 7": "gemm:32x64x16,f16,nt",
    "m,n,k,a_type,b_type,c_type\n64,32,16,f8,bf8,f32": "gemm:64x32x16,f8,rhs=bf8,out=f32",
    "batch,m,n,k1,k2\n4,128,64,64,77": "attention:4x128x77x64",
    "b,heads,queries,keys,head,causal\n2,4,128,77,64,1": "attention:8x128x77x64,causal",
    'shape,time\n"gemm:64x32x16,f32",0.3': "gemm:64x32x16,f32",
}

FAULTS = {
    "MIOpenDriver layernormfp16 -n 8": "layernormfp16 is not a convolution",
    "bnorm -n 8 -c 4": "bnorm is not a convolution",
    "convfp8 -n 8": "types of MIOpen's convfp8",
    f"{CONV} -h 14": "-h is an unknown flag",
    f"{CONV} -n 3": "-n is given twice",
    f"{CONV} -F 8": "mask from 0 to 7",
    f"{CONV} -I CHWN": "-I is 'chwn'",
    f"{CONV} -F 1 -g 3": "do not split into 3 groups",
    f"{CONV} -u 0 -z same": "at least 1",
    f"{CONV} -m trans -Y 1": "below its stride",
    f"{CONV} -Z 1": "-Z 1",
    f"{CONV} -g": "-g must be a whole number, but is missing",
    f"{LT} -r f64_r": "-r is 'f64_r'",
    f"{LT} --lda 80": "lda is 80, not 64",
    f"{LT} --batch_count 2 --stride_b 600": "stride_b is 600, not 512",
    f"{LT} --batch_count 2 --any_stride --stride_a 0": "stride_a is 0, not 1024",
    f"{LT} --batch_count 2 --any_stride": "stride_a is 0, not 1024",
    f"{LT} --batch_count 2 --batch_mode 2": "--batch_mode is '2'",
    f"{ROC} -f gemm_strided_batched --batch_count 2 --any_stride --stride_c 8": "stride_c is 8",
    f"{ROC} -f gemm_ex3 --composite_compute_type f8_f8_f32": "f8_f8_f32",
    "- {function: matmul, M: 64, N: 32, K: 16, batch_count: 2, stride_b: 0}": "stride_b is 0",
    "- {function: matmul, M: 64, N: 32, K: 16, M: 8}": "m is given twice",
    "m,n,k,dtype,q_dtype_w\n64,32,16,bf16,int8": "rhs= cannot be 'i8'",
    "c,h,w,f,k,kernel\n4,8,8,4,5,3": "its f and its k stand for one thing",
    "n,batch,c,h,w,f,kernel\n1,2,4,8,8,4,3": "its n and its batch stand for one thing",
    f"{LT} --a_type i8_r": "multiplies i8 by f16",
    f"{LT} -r f32_r --compute_type f32_bf16_r": "compute type",
    f"{LT} --beta 1 --c_type f32_r": "adds f32",
    f"{LT} --gradient": "--gradient",
    f"{LT} --activation_type clamp": "'clamp'",
    f"{LT} --scaleA 3": "--scaleA is '3'",
    f"{LT} --transA 'T": "never closed",
    f"{LT} $EXTRA": "only a shell",
    "hipblaslt-bench -i $(nproc|cat) -m 64": "another command's output",
    f"{ROC} -f gemm -r z": "-r is 'z'",
    f"{ROC} -f trsm": "trsm is not a GEMM",
    ROC: "needs a function",
    f"{ROC} -f gemm_strided_batched --batch_count 2 --stride_a 0": "stride_a is 0",
    "rocblas_dgemm,T,N,64,32,16,1,0x1,16,0x2,16,0,0x3,64": "f64_r",
    "rocblas_sgemm,T,N,64": "has 13 arguments",
    "GemmTunableOp_double_TN,tn_64_32_16": "'double'",
    "GemmTunableOp_Half_TN,nn_64_32_16": "says tn",
    "GemmTunableOp_Half_TN,tn_64_32_16_ld_16_48_64": "ldb is 48",
    "ckProfiler gemm 1 1 0 1 0 1 64 32 16": "takes 12 or 14",
    "ckProfiler gemm 1 0 0 1 0 1 64 32 16 16 16 32": "StrideB is 16, not 32",
    "ckProfiler groupnorm 1 0": "groupnorm",
    f"ckProfiler grouped_conv_fwd 1 0 0 0 1 0 1 {CK_SIZES}": "groups outermost",
    "gemm:64x32": "MxNxK",
    "cutlass_profiler --m=64": "not a shape",
    "m,n,k\n64,32": "header's 3 cells",
    "m,n,k\n64,32,1,024": "header's 3 cells",
    "name,m,n,k\nlayer=3,64,32,1.5": "k must be a whole number",
    "m;n;k\n64;32;2,000": "thousands or a fraction",
    "m,n,k,dtype\n64,32,16,": "dtype is missing",
    "m,n,k,calls\n64,32,16,0": "call count",
    "m,n,k,transA,transB\n64,32,16,T,N": "column-major",
    "m,n,k,experts\n64,32,16,8": "rows of one or of all",
    "m,n,k,dtype,b_type\n64,32,16,f16,f32": "rhs= cannot be 'f32'",
    "m,n,k,transpose\n64,32,16,NN": "column-major",
    "c,w,f,kh,kw\n4,8,4,3,3": "h must be a whole number",
    "c,h,w,f,kernel\n4,8,8,4,3x3x3": "3 sizes, for 2 axes",
    "c,h,w,f,kernel,p,q\n4,8,8,4,3,1,1": "cuDNN and padding in MIOpen",
    "c,h,w,f,kernel,s\n4,8,8,4,3,2": "give each once",
    "c,h,w,f,kernel,forw\n4,8,8,4,3,2": "in place of forw",
    "c,h,w,f,kernel,transposed\n4,8,8,4,3,True": "or transposed",
    "hipblaslt-bench -m $BS": "'$BS'",
    "h,w,oh,ow,c,f,kernel\n8,8,8,8,4,4,3": "h does not give oh",
    "batch,m,n,k1,k2\n4,128,32,64,77": "different sizes",
}

REMARKS = {
    f"{LT} --bias_vector --bias_type f32_r": "a bias of f32 is tuned as one of the result's type",
    "ScaledGemmTunableOp_Float8_e5m2_Float8_e5m2_BFloat16_TN,tn_64_32_16_bias_Half": "bias of f16",
    f"{ROC} -f gemm_ex -r h --compute_type h": "sums in f16_r are tuned as sums in f32",
    "rocblas_gemm_ex,N,N,8,4,2,1,0x1,f16_r,8,0x2,f16_r,2,0,0x3,f16_r,8,0x4,f16_r,8,f16_r": "sums",
}
