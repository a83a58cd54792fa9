# Keeps a job's messages in a folder, where any later supervisor can read them.
#
#   title, end   one line each
#   lock         held while it runs, so no process id is ever stored
#   followed     tells the job's own supervisor that the client now reads the log
#   stop         asks it to kill the job
#   OFFSET.log   the first and the last two are kept, each of about 512 KiB

function Open-Log($job) {
    if ($job.Lock) { return }
    $folder = [IO.Directory]::CreateDirectory("$store/$($job.Id)")
    # On Windows it inherits the profile's access list.
    if ($IsLinux -or $IsMacOS) { chmod 700 $folder.Parent.FullName }
    [IO.File]::WriteAllText("$store/$($job.Id)/title", $job.Title)
    $job.Parts = @()
    $job.Logged = [long]0
    $job.Lock = [IO.File]::Open("$store/$($job.Id)/lock", 'Create', 'Write', 'None')
}

function Add-ToLog($job, $line) {
    if (-not $job.Log -or $job.Log.Position -gt 512KB) {
        $path = "$store/$($job.Id)/$($job.Logged).log"
        $full, $job.Log = $job.Log, [IO.FileStream]::new($path, 'Create', 'Write', 'ReadWrite', 1)
        if ($full) { $full.Close() }
        $job.Parts += $path
        if ($job.Parts.Count -gt 3) {
            $first, $old, $rest = $job.Parts
            $job.Parts = @($first) + $rest
            [IO.File]::Delete($old)
        }
    }
    $job.Log.Write([Text.Encoding]::ASCII.GetBytes($line), 0, $line.Length)
    $job.Log.Flush()
    $job.Logged += $line.Length
}

function Close-Log($job, $ending) {
    try {
        [IO.File]::WriteAllText("$store/$($job.Id)/end", $ending)
        $job.Log.Close()
    } catch {}
    $job.Lock.Close()
}

function Get-State($id) {
    if (-not [IO.File]::Exists("$store/$id/lock")) { return 'missing' }
    try { [IO.File]::Open("$store/$id/lock", 'Open', 'Read', 'None').Close() } catch { return 'running' }
    try { [IO.File]::ReadAllText("$store/$id/end") } catch { 'lost' }
}

# The whole lines after $from; then the state, taken before them, and where to go on from.
function Send-Log($subject, $id, [long]$from, $stop) {
    $state = Get-State $id
    if ($state -eq 'running') {
        $wish = if ($stop -eq '1') { 'stop' } else { 'followed' }
        if (-not [IO.File]::Exists("$store/$id/$wish")) { [IO.File]::WriteAllText("$store/$id/$wish", '') }
    }
    $parts = if ($state -ne 'missing') { [IO.Directory]::GetFiles("$store/$id", '*.log') }
    foreach ($start in $parts | ForEach-Object { [long][IO.Path]::GetFileNameWithoutExtension($_) } | Sort-Object) {
        try { $file = [IO.File]::Open("$store/$id/$start.log", 'Open', 'Read', 'ReadWrite, Delete') } catch { continue }
        $from = [Math]::Max($from, $start)
        $file.Position = [Math]::Min($from - $start, $file.Length)
        $text = [IO.StreamReader]::new($file).ReadToEnd()
        $file.Close()
        $whole = $text.LastIndexOf([char]10) + 1
        if ($whole) { Send $subject $text.Substring(0, $whole - 1).Replace("`n", "`n$([char]30)$markId $subject ") }
        $from += $whole
    }
    Send $subject "$($state.Split([char]32)[0]) $from"
}

function Get-Folders {
    if ([IO.Directory]::Exists($store)) { [IO.DirectoryInfo]::new($store).GetDirectories() }
}

function Send-List($subject) {
    foreach ($folder in Get-Folders | Sort-Object LastWriteTimeUtc -Descending | Select-Object -First 100) {
        $id = $folder.Name
        try { Send $subject "$id $([IO.File]::ReadAllText("$store/$id/title")) $(Get-State $id)" } catch {}
    }
}

function Remove-OldLogs {
    foreach ($folder in Get-Folders) {
        $old = $folder.LastWriteTimeUtc -lt [DateTime]::UtcNow.AddDays(-7)
        if ($old -and (Get-State $folder.Name) -ne 'running') { $folder.Delete($true) }
    }
}
