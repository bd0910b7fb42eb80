" The npucc tile language.
if exists("b:current_syntax")
  finish
endif

syntax keyword tileDeclaration const fn kernel test let var workspace
syntax keyword tileStatement return require atomic print
syntax keyword tileRepeat for parallel
syntax keyword tileConditional if else
syntax keyword tileDirection in out inout
syntax keyword tileType f32 f16 bf16 i32 i8 bool
syntax keyword tileConstant true false inf newaxis
" Built-in names are not reserved, so only calls count.
syntax match tileBuiltin "\v<(abs|exp|log|sqrt|rsqrt|tanh|sigmoid|erf|sin|cos|floor|ceil|round)\ze\s*\("
syntax match tileBuiltin "\v<(maximum|minimum|where|cdiv|sum|mean|max|min)\ze\s*\("
syntax match tileBuiltin "\v<(transpose|zeros|full|iota|padded|tiles)\ze\s*\("
syntax match tileNumber "\v<\d+(\.\d+)?([eE][-+]?\d+)?>"
syntax region tileString start=+"+ skip=+\\.+ end=+"+ oneline
syntax region tileAttribute start="#\[" end="\]" oneline
syntax match tileComment "//.*" contains=@Spell
syntax region tileComment start="/\*" end="\*/" contains=@Spell

highlight default link tileDeclaration Keyword
highlight default link tileStatement Statement
highlight default link tileRepeat Repeat
highlight default link tileConditional Conditional
highlight default link tileDirection StorageClass
highlight default link tileType Type
highlight default link tileConstant Constant
highlight default link tileBuiltin Function
highlight default link tileNumber Number
highlight default link tileString String
highlight default link tileAttribute PreProc
highlight default link tileComment Comment

let b:current_syntax = "tile"
